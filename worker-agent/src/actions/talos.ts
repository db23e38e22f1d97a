import { partitionTypes } from '../../../src/contract/protocol/actions/partition.ts';
import { talos } from '../../../src/contract/protocol/actions/talos.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { PermanentError } from '../context.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { withMountTree } from '../disk/files/mount.ts';
import { writeInRoot } from '../disk/files/write.ts';
import { makeFilesystem } from '../disk/mkfs.ts';
import {
  addPartition,
  endOf,
  moveBackupGpt,
  type Partition,
  readPartitionTable,
  rereadPartitionTable,
  usableEnd,
} from '../disk/partition-table.ts';
import { findUnusedDisk } from '../disk/selection.ts';
import { setMetaTag } from '../disk/talos-meta.ts';
import { refuseTwins } from '../disk/twins.ts';
import { partitionVolume } from '../disk/volume.ts';
import { implement } from './action.ts';

const STATE_SIZE = 100 * MiB;
/** Talos's MetalNetworkPlatformConfig. */
const PLATFORM_CONFIG_TAG = 0xa;

/** Where Talos would make it at its first boot. Its images have had none since 1.8. */
function placeState(disk: LocalDisk, partitions: Partition[]): Partition {
  const offset = Math.ceil(Math.max(...partitions.map(endOf)) / MiB) * MiB;
  if (offset + STATE_SIZE > usableEnd(disk, 'gpt'))
    throw new PermanentError(`${disk.device} has no room for Talos's STATE partition. Use a larger disk`);
  const number = Math.max(...partitions.map((partition) => partition.number)) + 1;
  return { number, offset, size: STATE_SIZE, type: partitionTypes.linux.gpt, name: 'STATE' };
}

export const talosAction = implement(talos, async (input, context) => {
  const { signal, machine } = context;
  const { seed } = machine;
  if (!seed || !('machineConfig' in seed))
    throw new Error('there is no Talos config to write. It comes from the server, with a workflow');
  const disk = await findUnusedDisk(input.disk, context);
  const { partitions = [] } = (await readPartitionTable(disk, signal)) ?? {};
  // With a META of exactly this size Talos counts as installed. Otherwise it would erase `machine.install.disk`.
  const meta = partitions.find(({ name, size }) => name === 'META' && size === MiB);
  if (!meta)
    throw new PermanentError(
      `${disk.device} does not hold Talos: it has no META partition of 1 MiB. Write Talos's metal disk image first, not its ISO, and without grow`,
    );
  await refuseTwins(disk, 'Talos', ({ partition }) => /^(META|STATE|EPHEMERAL)$/.test(partition?.name ?? ''), context);
  const existing = partitions.find(({ name }) => name === 'STATE');
  const place = existing ?? placeState(disk, partitions);

  context.willWrite();
  if (!existing) {
    await moveBackupGpt(disk, signal);
    await addPartition(disk, place, signal);
  }
  await rereadPartitionTable(disk, signal);
  const state = partitionVolume(disk, place);
  // Talos passes this option too. Without it mkfs.xfs refuses less than 300 MB.
  await makeFilesystem(state, { filesystem: 'xfs', label: 'STATE', options: ['--unsupported'] }, signal);
  await withMountTree(signal, async (tree) => {
    await tree.mountVolume(state, '/');
    await writeInRoot(tree.root, { path: '/config.yaml', content: seed.machineConfig, mode: 0o600 });
  });
  await setMetaTag(partitionVolume(disk, meta), PLATFORM_CONFIG_TAG, seed.platformConfig);
  context.log(`wrote the config to ${state.name}, Talos's STATE partition`);
});
