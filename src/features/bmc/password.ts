import { formatError, IngotError } from '../../contract/schema/errors.ts';
import type { SecretReference } from '../../contract/schema/secret.ts';
import type { Database } from '../../platform/db/database.ts';
import { MissingKey } from '../../platform/db/sealing.ts';
import { hasKey } from '../../platform/secrets/has-key.ts';
import { readSecret } from '../../platform/secrets/kind.ts';

/**
 * The one place where a BMC's password is read. `lack` says why no replica can read it, as for want of its Secret.
 * If only this one cannot, it throws `unavailable`.
 */
export async function bmcPassword(db: Database, hardwareId: string): Promise<{ password?: string; lack?: string }> {
  const [row] = await db.query<{ given: SecretReference | string | null; secrets: { bmcPassword?: string } }>(
    "select spec->'bmc'->'password' as given, secrets from hardware where id = $1",
    [hardwareId],
  );
  try {
    const given = row?.given;
    return { password: given && typeof given === 'object' ? await readSecret(db, given) : row?.secrets.bmcPassword };
  } catch (error) {
    if (error instanceof MissingKey && !hasKey(db))
      throw new IngotError('unavailable', error.message, [], { cause: error });
    if (!(error instanceof IngotError) || error.code === 'unavailable') throw error;
    return { lack: formatError(error) };
  }
}
