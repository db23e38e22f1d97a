import { existsSync, readdirSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { Architecture } from './architectures.ts';

/**
 * The files of koffi, through which the agent calls libzstd and OpenSSL. npm installs its compiled part for the host's
 * processor only. For another there are none, and the agent runs programs instead.
 */
export function koffiFiles({ node }: Architecture): { from: string; to: string }[] {
  const koffi = dirname(createRequire(import.meta.url).resolve('koffi'));
  const compiled = `@koromix/koffi-linux-${node}`;
  if (!existsSync(join(koffi, '..', compiled))) return [];
  const filesOf = (name: string, wanted: RegExp) =>
    readdirSync(join(koffi, '..', name), { recursive: true, encoding: 'utf8' })
      .filter((path) => wanted.test(path))
      .sort()
      .map((path) => ({ from: join(koffi, '..', name, path), to: join('usr/node_modules', name, path) }));
  return [
    ...filesOf('koffi', /^(package\.json|LICENSE.*|index\.cjs|src\/.*\.cjs)$/),
    ...filesOf(compiled, /^(package\.json|index\.js|linux_.*\.node)$/),
  ];
}

export async function addKoffi(root: string, architecture: Architecture): Promise<void> {
  for (const { from, to } of koffiFiles(architecture)) await cp(from, join(root, to));
}
