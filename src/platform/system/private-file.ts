import { randomUUID } from 'node:crypto';
import { link, mkdir, open, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';

export async function flush(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}

async function put(path: string, content: string, place: (draft: string) => Promise<void>): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  try {
    await writeFile(draft, content, { mode: 0o600, flush: true });
    await place(draft);
    await flush(dirname(path));
  } finally {
    await rm(draft, { force: true });
  }
}

/** Replaces a file that only its owner may read. A crash leaves the old content or the new. */
export function writePrivateFile(path: string, content: string): Promise<void> {
  return put(path, content, (draft) => rename(draft, path));
}

/** Leaves alone a file that has content, even one that another process writes in the same instant. */
export async function createPrivateFile(path: string, content: string): Promise<void> {
  const size = (await stat(path).catch(() => undefined))?.size;
  if (size === 0) await writePrivateFile(path, content);
  if (size !== undefined) return;
  await put(path, content, (draft) =>
    link(draft, path).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'EEXIST') throw error;
    }),
  );
}
