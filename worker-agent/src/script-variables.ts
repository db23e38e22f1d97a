import { readFile, stat } from 'node:fs/promises';
import type { ActionContext } from './context.ts';
import { systemDiskIfClear } from './disk/selection.ts';

const MAX_BYTES = 64 * 1024;

/** The environment of a script or container. A container sees a mapped disk as its `device`, a script at its `path`. */
export async function actionVariables(
  context: ActionContext,
  output: string,
  diskAs: 'device' | 'path',
): Promise<Record<string, string>> {
  const disk = await systemDiskIfClear(context);
  // Only the boot image's proxy is passed on. A plain process's environment belongs to its operator.
  const proxy = context.host.inBootImage
    ? Object.entries(process.env).filter(([name]) => /^(https?|no)_proxy$/.test(name))
    : [];
  return {
    ...(Object.fromEntries(proxy) as Record<string, string>),
    INGOT_HARDWARE: context.machine.name,
    INGOT_OUTPUT: output,
    ...(disk && { INGOT_DISK: disk[diskAs] }),
  };
}

/** The `KEY=value` lines that a script or container left in its `$INGOT_OUTPUT`. */
export async function readOutputs(path: string): Promise<Record<string, string>> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats?.isFile()) return {};
  if (stats.size > MAX_BYTES) throw new Error(`$INGOT_OUTPUT holds ${stats.size} bytes; the limit is ${MAX_BYTES}`);
  const pairs = (await readFile(path, 'utf8')).split('\n').flatMap((line, index) => {
    if (line.trim() === '') return [];
    const [, key, value = ''] = /^([A-Za-z_][\w-]*)=(.*)$/s.exec(line) ?? [];
    if (!key) throw new Error(`line ${index + 1} of $INGOT_OUTPUT is not KEY=value`);
    return [[key, value] as const];
  });
  return Object.fromEntries(pairs);
}
