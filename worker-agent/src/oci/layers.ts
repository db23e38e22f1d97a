import type { Stats } from 'node:fs';
import { chmod, chown, lstat, mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';

const WHITEOUT = '.wh.';
const OPAQUE = '.wh..wh..opq';

function statOf(path: string): Promise<Stats | undefined> {
  return lstat(path).catch(() => undefined);
}

function remove(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

/** Moves an unpacked layer onto the ones below it, by the OCI rules for whiteouts. It never follows a link. */
export async function applyLayer(layer: string, root: string): Promise<void> {
  const names = await readdir(layer);
  // Whiteouts hide only what is below, so they go first.
  for (const name of await readdir(root)) {
    if (names.includes(OPAQUE) || names.includes(WHITEOUT + name)) await remove(join(root, name));
  }
  for (const name of names.filter((candidate) => !candidate.startsWith(WHITEOUT))) {
    const [from, to] = [join(layer, name), join(root, name)];
    const stats = await lstat(from);
    const merges = stats.isDirectory() && (await statOf(to))?.isDirectory();
    if (!merges) await remove(to);
    if (!stats.isDirectory()) {
      await rename(from, to);
      continue;
    }
    if (!merges) await mkdir(to);
    await chown(to, stats.uid, stats.gid);
    await chmod(to, stats.mode);
    await applyLayer(from, to);
  }
}
