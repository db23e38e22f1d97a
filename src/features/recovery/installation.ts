import { join } from 'node:path';
import type pg from 'pg';
import { IngotError } from '../../contract/schema/errors.ts';

/** Where an installation keeps its state. */
export interface ServerInstallation {
  url: string;
  dataDir: string;
  keyFile: string;
}

export const tokenFileOf = (dataDir: string): string => join(dataDir, 'admin.token');

export async function majorVersionOf(client: pg.Client): Promise<number> {
  return (await client.query("select current_setting('server_version_num')::int / 10000 as major")).rows[0].major;
}

export async function tablesOf(client: pg.Client): Promise<string[]> {
  const { rows } = await client.query('select tablename from pg_tables where schemaname = current_schema()');
  return rows.map(({ tablename }) => tablename);
}

export const hasIngotTables = (tables: string[]): boolean => tables.includes('record_columns');

export const wrongDatabase = ({ database }: pg.Client): IngotError =>
  new IngotError('failed', `the database ${database} holds no Ingot. Check DATABASE_URL`);
