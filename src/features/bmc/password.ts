import { formatError, IngotError } from '../../contract/schema/errors.ts';
import type { Database } from '../../platform/db/database.ts';
import { MissingKey, TryAgainLater } from '../../platform/db/errors.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { readSecret } from '../../platform/secrets/kind.ts';
import { readHardware } from '../hardware/index.ts';

/**
 * The one place where a BMC's password is read. `lack` says why no replica can read it, as for want of its Secret.
 * If only this one cannot, it throws `unavailable`.
 */
export async function bmcPassword(db: Database, hardwareId: string): Promise<{ password?: string; lack?: string }> {
  const [row] = await readHardware(db, [hardwareId]);
  try {
    const given = row?.spec.bmc?.password;
    return {
      password:
        given && typeof given === 'object'
          ? await readSecret(db, given)
          : (row?.secrets.bmcPassword as string | undefined),
    };
  } catch (error) {
    if (error instanceof MissingKey && !hasKey(db)) throw new TryAgainLater(error.message, { cause: error });
    if (!(error instanceof IngotError) || error.code === 'unavailable') throw error;
    return { lack: formatError(error) };
  }
}
