import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { IngotError } from '../../contract/schema/errors.ts';
import { identityOf } from '../../platform/system/process-identity.ts';

const remove = (directory: string): Promise<void> => rm(directory, { recursive: true, force: true });

/** A scratch directory is named after its process. Another host's is left alone, because it may be in use. */
async function removeAbandoned(parent: string): Promise<void> {
  for (const name of await readdir(parent).catch(() => [])) {
    const [, host, pid, started] = /^\.ingot-(.+)-(\d+)-(\d+)-\w{6}$/.exec(name) ?? [];
    if (host === hostname() && (await identityOf(Number(pid))) !== `${pid} ${started}`)
      await remove(join(parent, name)).catch(() => undefined);
  }
}

/** Lends `work` a private directory in `parent`. If this process is killed, the next one removes it. */
export async function withScratch<T>(parent: string, work: (directory: string) => Promise<T>): Promise<T> {
  await removeAbandoned(parent);
  const owner = (await identityOf(process.pid))?.replace(' ', '-') ?? 'unknown';
  const prefix = join(parent, `.ingot-${hostname()}-${owner}-`);
  const directory = await mkdtemp(prefix).catch((error: NodeJS.ErrnoException) => {
    const reason = error.code === 'ENOENT' ? 'there is no such directory' : error.message;
    throw new IngotError('failed', `cannot write in ${parent}: ${reason}`);
  });
  return work(directory).finally(() => remove(directory));
}
