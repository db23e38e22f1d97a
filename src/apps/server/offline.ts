import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { fullDiskAdvice, PrivateCluster } from '../../platform/db/private-cluster.ts';
import { DataDirTaken, ensureDataDir, lockDataDir } from './data-dir.ts';

/** Calls `work` with the URL of a data directory's database. Its private cluster is started if no server runs it. */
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
    if (purpose === 'restore' || !(error instanceof DataDirTaken)) throw error;
  });
  const explained = (url: string): Promise<T> =>
    work(url).catch(async (error: unknown) => {
      const advice = await fullDiskAdvice(dataDir);
      throw advice ? new IngotError('failed', `${messageOf(error)}\n${advice}`) : error;
    });
  if (!unlock) return explained(await PrivateCluster.join(dataDir));
  try {
    const cluster = await PrivateCluster.open(dataDir);
    return await explained(cluster.url).finally(() => cluster.stop());
  } finally {
    await unlock();
  }
}
