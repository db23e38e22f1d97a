import { randomUUID } from 'node:crypto';
import { link, mkdir, open, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';

export async function flush(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}

async function writeVia(path: string, content: string, move: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  try {
    await writeFile(temporary, content, { mode: 0o600, flush: true });
    await move(temporary);
    await flush(dirname(path));
  } finally {
    await rm(temporary, { force: true });
  }
}

/** Replaces a file that only its owner may read. A crash leaves the old content or the new. */
export function writePrivateFile(path: string, content: string): Promise<void> {
  return writeVia(path, content, (temporary) => rename(temporary, path));
}

/** Never overwrites a file that has content, even if another process writes it at the same moment. */
export async function createPrivateFile(path: string, content: string): Promise<void> {
  const size = (await stat(path).catch(() => undefined))?.size;
  if (size === 0) await writePrivateFile(path, content);
  if (size !== undefined) return;
  await writeVia(path, content, (temporary) =>
    link(temporary, path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    }),
  );
}
