import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { Continuity } from '../../features/recovery/continuity.ts';
import { holdEverything } from '../../features/recovery/hold.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { PrivateCluster } from '../../platform/db/private-cluster.ts';
import { every } from '../../platform/system/every.ts';
import { ensureDataDir, lockDataDir } from './data-dir.ts';
import type { Core, Part } from './part.ts';

const CHECK_MS = 1000;
const CHECKS_PER_ADVANCE = 10;

/** Must be called before the server listens. The result stops the watch. */
export async function watchForRestores(
  { config, db, log, credentials }: Core,
  parts: Part[],
): Promise<() => Promise<void>> {
  const continuity = await Continuity.open(db, config.dataDir, async (tx: Transaction, sign) => {
    for (const part of parts) await part.restored?.(tx);
    await holdEverything(tx, sign);
  });
  const advance = async (issuedAt?: number): Promise<void> => {
    const sign = await continuity.advance(issuedAt);
    if (!sign) return;
    log.warn(
      `${sign}. Unfinished workflows are cancelled, claims and rollouts are paused, discovery is off, and every machine is held until: ingot hardware resume`,
    );
    db.changes.publishGap();
  };
  await advance();
  credentials.onSigned = async (issuedAt) => {
    if (continuity.isUnaccountedFor(issuedAt)) await advance(issuedAt);
  };
  let checks = 0;
  const check = async (): Promise<void> => {
    if (++checks % CHECKS_PER_ADVANCE === 0 || (await continuity.isBroken())) await advance();
  };
  const failed = (error: unknown): void => log.debug({ error: messageOf(error) }, 'cannot check for a restore');
  const stop = every(CHECK_MS, check, failed);
  return () =>
    stop()
      .then(() => advance())
      .catch(failed);
}

/** Lends the URL of a data directory's database, and runs its private cluster meanwhile if no server does. */
export async function withDatabase<T>(
  dataDir: string,
  purpose: 'backup' | 'restore',
  work: (url: string) => Promise<T>,
): Promise<T> {
  if (purpose === 'restore') await ensureDataDir(dataDir);
  if (process.env.DATABASE_URL) return work(process.env.DATABASE_URL);
  if (purpose === 'backup' && !existsSync(join(dataDir, 'postgres')))
    throw new IngotError(
      'failed',
      `there is no database in ${dataDir}. Give the server's --data-dir, or its DATABASE_URL`,
    );
  const unlock = await lockDataDir(dataDir).catch((error: unknown) => {
    if (purpose === 'restore') throw error;
  });
  try {
    const cluster = await PrivateCluster.open(dataDir);
    return await work(cluster.url).finally(() => unlock && cluster.stop());
  } finally {
    await unlock?.();
  }
}
