import type { Queryable } from './database.ts';

/** A value that all server copies share. Of copies that start together, the first to store one wins. */
export async function sharedSetting<T>(db: Queryable, name: string, create: () => Promise<T>): Promise<T> {
  const [stored] = await db.query<{ value: T }>('select value from settings where name = $1', [name]);
  if (stored) return stored.value;
  await db.query('insert into settings values ($1, $2) on conflict do nothing', [name, JSON.stringify(await create())]);
  return sharedSetting(db, name, create);
}
