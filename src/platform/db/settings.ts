import type { Queryable } from './database.ts';

export async function readSetting<T>(db: Queryable, name: string): Promise<T | undefined> {
  return (await db.query<{ value: T }>('select value from settings where name = $1', [name]))[0]?.value;
}

export async function writeSetting(db: Queryable, name: string, value: unknown): Promise<void> {
  await db.query('insert into settings values ($1, $2) on conflict (name) do update set value = $2', [
    name,
    JSON.stringify(value),
  ]);
}

/** A value that all replicas share. Of replicas that start together, the first to store one wins. */
export async function sharedSetting<T>(db: Queryable, name: string, create: () => Promise<T>): Promise<T> {
  const stored = await readSetting<T>(db, name);
  if (stored !== undefined) return stored;
  await db.query('insert into settings values ($1, $2) on conflict do nothing', [name, JSON.stringify(await create())]);
  return sharedSetting(db, name, create);
}
