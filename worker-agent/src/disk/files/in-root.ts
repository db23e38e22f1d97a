import { readlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';

const MAX_LINKS = 40;

/** Where `path` leads for a process whose root is `root`: neither `..` nor a symbolic link can leave it. */
export async function resolveInRoot(root: string, path: string): Promise<string> {
  const pending = path.split('/');
  let current = '/';
  let links = 0;
  for (let part = pending.shift(); part !== undefined; part = pending.shift()) {
    const next = join(current, part);
    const target = await readlink(join(root, next)).catch(() => undefined);
    if (target === undefined) current = next;
    else if (++links > MAX_LINKS) throw new Error(`${path} is a loop of symbolic links`);
    else {
      current = target.startsWith('/') ? '/' : dirname(next);
      pending.unshift(...target.split('/'));
    }
  }
  return join(root, current).replace(/\/$/, '');
}
