import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { fstab } from '../../../src/contract/protocol/actions/fstab.ts';
import { layoutProblem } from '../../../src/contract/protocol/encryption.ts';
import { type ActionContext, PermanentError } from '../context.ts';
import { type FstabEntry, formatFstab } from '../disk/files/fstab.ts';
import { labelSystem, withInstalledSystem } from '../disk/files/installed-system.ts';
import { type FoundMount, findMounts } from '../disk/files/mount-list.ts';
import { writeFiles, writeInRoot } from '../disk/files/write.ts';
import { isEncrypted } from '../disk/luks/layers.ts';
import { setUpUnlocking } from '../disk/luks/unlocking.ts';
import { layersOf, WITHOUT_UDEV } from '../disk/stack.ts';
import type { Volume } from '../disk/volume.ts';
import { runProgram } from '../system/program.ts';
import { implement } from './action.ts';

function entryOf({ path, type, uuid, options }: FoundMount): FstabEntry {
  // FAT has no file modes, and a boot loader's files should not be readable by everyone.
  const defaults = [type === 'vfat' ? 'umask=0077' : 'defaults'];
  return {
    source: `UUID=${uuid}`,
    path: path === 'swap' ? 'none' : path,
    type,
    options: options.length ? options : defaults,
  };
}

async function listArrays(root: Volume, mounts: FoundMount[], context: ActionContext): Promise<void> {
  const layers = await Promise.all(mounts.map(({ volume }) => layersOf(volume.path)));
  const arrays = [...new Set(layers.flat())].filter((name) => /^md\d+$/.test(name)).map((name) => `/dev/${name}`);
  if (arrays.length === 0) return;
  const lines: string[] = [];
  for (const array of arrays) {
    const details = await runProgram('mdadm', ['--detail', '--export', array], {
      signal: context.signal,
      env: WITHOUT_UDEV,
    });
    const field = (key: string): string | undefined => new RegExp(`^MD_${key}=(.*)$`, 'm').exec(details)?.[1];
    lines.push(`ARRAY ${field('DEVNAME') ? `/dev/md/${field('DEVNAME')}` : array} UUID=${field('UUID')}`);
  }
  await withInstalledSystem({ root, toward: '/etc/mdadm.conf' }, context, async (tree) => {
    const path = existsSync(await tree.resolve('/etc/mdadm')) ? '/etc/mdadm/mdadm.conf' : '/etc/mdadm.conf';
    const before = await readFile(await tree.resolve(path), 'utf8').catch(() => '');
    // An archive may list the arrays of the machine that it was made on.
    const kept = before.replace(/^ARRAY.*(\n[ \t].*)*\n?/gm, '').trimEnd();
    await writeInRoot(tree.root, { path, content: `${[kept, ...lines].join('\n').trimStart()}\n`, mode: 0o644 });
    context.log(`${path}:\n${lines.join('\n')}`);
  });
}

export const fstabAction = implement(fstab, async (input, context) => {
  const mounts = await findMounts(input.mounts, context);
  const root = mounts.find(({ path }) => path === '/')?.volume;
  if (!root) throw new Error('mounts has no entry with the path /');
  const layout = mounts.map(async ({ path, volume }) => ({ path, isEncrypted: await isEncrypted(volume) }));
  const problem = layoutProblem(await Promise.all(layout));
  if (problem) throw new PermanentError(problem);
  const content = formatFstab(mounts.map(entryOf));
  await writeFiles(root, [{ path: '/etc/fstab', content, mode: 0o644 }], context);
  context.log(`/etc/fstab:\n${content.trimEnd()}`);
  if (context.host.inBootImage) await listArrays(root, mounts, context);
  const volumes = mounts.map(({ volume }) => volume);
  await setUpUnlocking(root, volumes, context);
  // A filesystem that was only formatted has no label yet.
  await labelSystem(root, Date.now(), context);
});
