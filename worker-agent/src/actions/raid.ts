import { raid } from '../../../src/contract/protocol/actions/raid.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { assertBootImage } from '../context.ts';
import { clearEnds } from '../disk/raw.ts';
import { findMembers, WITHOUT_UDEV } from '../disk/stack.ts';
import { deviceVolume, findVolume } from '../disk/volume.ts';
import { runProgram } from '../system/program.ts';
import { implement } from './action.ts';

export const raidAction = implement(raid, async ({ name, level, members: selectors, spares, metadata }, context) => {
  assertBootImage(context, 'raid');
  const device = `/dev/md/${name}`;
  const members = await findMembers(selectors, context);
  if ((await deviceVolume(device))?.size)
    throw new Error(`${device} exists already. Wipe its disks, or choose another name`);
  context.willWrite();
  for (const member of members) await clearEnds(member);
  const shape = [`--level=${level}`, `--raid-devices=${members.length - spares}`, `--metadata=${metadata}`];
  if (spares > 0) shape.push(`--spare-devices=${spares}`);
  // If the array had the agent's host name, the installed system would treat it as foreign and call it md127.
  const args = ['--create', device, '--run', '--homehost=any', ...shape, ...members.map(({ path }) => path)];
  await runProgram('mdadm', args, { signal: context.signal, env: WITHOUT_UDEV });
  const array = await findVolume({ device }, context);
  // A new array with the same layout as an earlier one still has that array's contents.
  await clearEnds(array);
  context.log(
    `${device}: RAID ${level}, ${formatBytes(array.size)}, on ${members.map((member) => member.name).join(', ')}`,
  );
});
