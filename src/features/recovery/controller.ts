import type { Controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import type { Log } from '../../platform/system/log.ts';
import type { MachineCredentials } from '../agents/index.ts';
import { Continuity } from './continuity.ts';
import { holdEverything } from './hold.ts';

const CHECK_MS = 1000;

const CHECKS_PER_ADVANCE = 10;

/** Holds every machine if the database has been restored. Call it before the server listens. */
export async function restoreController(
  db: Database,
  dataDir: string,
  credentials: MachineCredentials,
  log: Log,
): Promise<Controller> {
  const continuity = await Continuity.open(db, dataDir, holdEverything);
  const advance = async (issuedAt?: number): Promise<void> => {
    const sign = await continuity.advance(issuedAt);
    if (!sign) return;
    log.warn(
      `${sign}. Unfinished workflows are cancelled, claims and rollouts are paused, discovery is off, and every machine is held until: ingot hardware resume`,
    );
    db.notifications.publishGap();
  };
  await advance();
  credentials.onSigned = async (issuedAt) => {
    if (continuity.isUnaccountedFor(issuedAt)) await advance(issuedAt);
  };
  let checks = 0;
  const run = async (): Promise<void> => {
    if (++checks % CHECKS_PER_ADVANCE === 0 || (await continuity.isBroken())) await advance();
  };
  return { name: 'check for a restore', everyMs: CHECK_MS, run, stop: advance };
}
