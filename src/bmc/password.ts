import type { Queryable } from '../db/database.ts';
import type { SecretReference } from '../schema/secret.ts';
import { readSecret } from '../secrets/kind.ts';

/** The one place where a BMC's password is read. */
export async function bmcPassword(db: Queryable, hardwareId: string): Promise<string | undefined> {
  const [row] = await db.query<{ given: SecretReference | string | null; secrets: { bmcPassword?: string } }>(
    "select spec->'bmc'->'password' as given, secrets from hardware where id = $1",
    [hardwareId],
  );
  return row?.given && typeof row.given === 'object' ? readSecret(db, row.given) : row?.secrets.bmcPassword;
}
