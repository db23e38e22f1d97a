import { mkdir, readFile, readlink, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { localServerLink } from '../../platform/system/directories.ts';
import { identityOf } from '../../platform/system/process-identity.ts';

const unusable = (error: unknown): IngotError =>
  new IngotError(
    'failed',
    (error as NodeJS.ErrnoException).code === 'ENOSPC'
      ? 'the disk of the data directory is full. Free some space there'
      : `cannot use the data directory: ${messageOf(error)}. Choose another with --data-dir`,
  );

export async function ensureDataDir(dataDir: string): Promise<void> {
  await mkdir(dataDir, { recursive: true, mode: 0o711 }).catch((error: unknown) => {
    throw unusable(error);
  });
}

export class DataDirTaken extends IngotError {}

/** Only one server may run the private database. Returns the function that releases the lock. */
export async function lockDataDir(dataDir: string): Promise<() => Promise<void>> {
  const path = join(dataDir, 'server.pid');
  const holder = (await readFile(path, 'utf8').catch(() => undefined))?.trim();
  const pid = Number.parseInt(holder ?? '', 10);
  const taken = new DataDirTaken(
    'failed',
    `another server${pid ? ` (process ${pid})` : ''} is using ${dataDir}. Stop it, or choose another --data-dir`,
  );
  if (holder && holder === (await identityOf(pid))) throw taken;
  if (holder !== undefined) await rm(path, { force: true });
  await writeFile(path, `${(await identityOf(process.pid)) ?? process.pid}\n`, { flag: 'wx' }).catch(
    (error: NodeJS.ErrnoException) => {
      throw error.code === 'EEXIST' ? taken : unusable(error);
    },
  );
  return () => rm(path, { force: true });
}

/** Lets this user's CLI find the admin token from the port alone. It does nothing if there is no home directory. */
export async function advertiseDataDir(dataDir: string, apiPort: number): Promise<() => Promise<void>> {
  const link = localServerLink(apiPort);
  await mkdir(dirname(link), { recursive: true })
    .then(() => rm(link, { force: true }))
    .then(() => symlink(dataDir, link))
    .catch(() => undefined);
  return async () => {
    if ((await readlink(link).catch(() => undefined)) === dataDir) await rm(link, { force: true });
  };
}
