import { lvm } from '../../../src/contract/protocol/actions/lvm.ts';
import { formatBytes, MiB } from '../../../src/contract/protocol/scalars.ts';
import { assertBootImage } from '../context.ts';
import { clearEnds } from '../disk/raw.ts';
import { divide } from '../disk/shares.ts';
import { findMembers, WITHOUT_UDEV } from '../disk/stack.ts';
import { runProgram } from '../system/program.ts';
import { entries } from '../system/sysfs.ts';
import { implement } from './action.ts';

const EXTENT = 4 * MiB;
const METADATA = MiB;
const CONFIG = 'activation { monitoring=0 } backup { backup=0 archive=0 } devices { obtain_device_list_from_udev=0 }';

export const lvmAction = implement(lvm, async ({ group, members: selectors, volumes }, context) => {
  assertBootImage(context, 'lvm');
  const members = await findMembers(selectors, context);
  if ((await entries(`/dev/${group}`)).length > 0) {
    throw new Error(`/dev/${group} exists already. Wipe its disks, or choose another name`);
  }
  const space = members.reduce((sum, { size }) => sum + Math.floor((size - METADATA) / EXTENT) * EXTENT, 0);
  // Throws before the first write if the volumes cannot fit.
  divide(volumes, space, EXTENT, `the group ${group}`);

  const paths = members.map(({ path }) => path);
  // LVM sees only the members, so a group of the same name on another disk does not conflict and is not touched.
  const run = (command: string, ...args: string[]): Promise<string> =>
    runProgram('lvm', [command, '--config', CONFIG, '--devices', paths.join(), ...args], {
      signal: context.signal,
      env: WITHOUT_UDEV,
    });
  context.willWrite();
  for (const member of members) await clearEnds(member);
  await run('vgcreate', '--yes', `--physicalextentsize=${EXTENT}b`, group, ...paths);
  // On a striped array LVM's data starts later than the estimate above assumes.
  const free = Number(await run('vgs', '--noheadings', '--options=vg_free_count', group)) * EXTENT;
  const sizes = divide(volumes, free, EXTENT, `the group ${group}`);
  for (const [index, { name }] of volumes.entries()) {
    const size = sizes[index] ?? 0;
    await run('lvcreate', '--yes', '--wipesignatures=y', `--name=${name}`, `--extents=${size / EXTENT}`, group);
    context.log(`/dev/${group}/${name}  ${formatBytes(size)}`);
  }
});
