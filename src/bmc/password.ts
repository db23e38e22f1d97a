import type { Queryable } from '../db/database.ts';

/** The one place where a BMC's password is read. */
export async function bmcPassword(db: Queryable, hardwareId: string): Promise<string | undefined> {
  const [row] = await db.query<{ secrets: { bmcPassword?: string } }>('select secrets from hardware where id = $1', [
    hardwareId,
  ]);
  return row?.secrets.bmcPassword;
}
