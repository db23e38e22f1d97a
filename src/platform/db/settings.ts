import type pg from 'pg';
import type { Queryable } from './database.ts';

type Connection = Pick<Queryable, 'query'>;

/** With `lock`, no other transaction changes it until this one ends. */
export async function readSetting<T>(db: Connection, name: string, { lock = false } = {}): Promise<T | undefined> {
  const sql = `select value from settings where name = $1 ${lock ? 'for update' : ''}`;
  return (await db.query<{ value: T }>(sql, [name]))[0]?.value;
}

export async function writeSetting(db: Connection, name: string, value: unknown): Promise<void> {
  await db.query('insert into settings values ($1, $2) on conflict (name) do update set value = $2', [
    name,
    JSON.stringify(value),
  ]);
}

/** A value that all replicas share. If several start together, the first value that is stored wins. */
export async function sharedSetting<T>(db: Queryable, name: string, create: () => Promise<T>): Promise<T> {
  const stored = await readSetting<T>(db, name);
  if (stored !== undefined) return stored;
  await db.query('insert into settings values ($1, $2) on conflict do nothing', [name, JSON.stringify(await create())]);
  return sharedSetting(db, name, create);
}

/** Identifies the cluster, the database and the table that hold the settings. A restored dump has another. */
export async function databaseIdentity(db: Connection): Promise<string> {
  const [row] = await db.query<{ identity: string }>(
    `select concat_ws('/', system_identifier, d.oid, 'settings'::regclass::oid) as identity
     from pg_control_system(), pg_database d where datname = current_database()`,
  );
  return row?.identity ?? '';
}

/** For the programs that work on a database with no server. */
export const connectionOf = (client: pg.Client): Connection => ({
  query: async (sql, values) => (await client.query(sql as string, values)).rows,
});

/** A setting's JSON value, as an SQL expression. */
export const settingSql = (name: string): string => `(select value from settings where name = '${name}')`;
