import { cloudInit } from '../../../src/contract/protocol/actions/cloud-init.ts';
import { partitionTypes } from '../../../src/contract/protocol/actions/partition.ts';
import type { CloudInitSeed } from '../../../src/contract/protocol/machine.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import type { ActionContext } from '../context.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { findRoot, findRootOn } from '../disk/files/installed-system.ts';
import { type NetworkChange, planNetwork, writeNetwork } from '../disk/files/network.ts';
import { writeFiles } from '../disk/files/write.ts';
import { growIntoFreeSpace } from '../disk/grow.ts';
import { hasEncryptedVolume } from '../disk/luks/layers.ts';
import { makeFilesystem } from '../disk/mkfs.ts';
import {
  addPartition,
  endOf,
  moveBackupGpt,
  type Partition,
  type PartitionTable,
  readPartitionTable,
  rereadPartitionTable,
  usableEnd,
} from '../disk/partition-table.ts';
import { findUnusedDisk } from '../disk/selection.ts';
import { partitionVolume, probe, type Volume, volumesOn } from '../disk/volume.ts';
import { implement } from './action.ts';

const LABEL = 'CIDATA';
const SEED_DIRECTORY = '/var/lib/cloud/seed/nocloud';

function seedFiles(seed: CloudInitSeed, directory: string): Parameters<typeof writeFiles>[1] {
  return Object.entries(seed).map(([name, content]) => ({ path: `${directory}/${name}`, content, mode: 0o600 }));
}

async function seedRoot(root: Volume, seed: CloudInitSeed, context: ActionContext): Promise<void> {
  // Empty files replace any that an earlier seed left.
  await writeFiles(root, seedFiles({ 'vendor-data': '', 'network-config': '', ...seed }, SEED_DIRECTORY), context);
  context.log(`wrote the seed to ${SEED_DIRECTORY} on ${root.name}`);
}

/** FAT, because Linux cannot mount ISO 9660 from a disk with 4096-byte sectors. */
async function seedPartition(volume: Volume, seed: CloudInitSeed, context: ActionContext): Promise<void> {
  await makeFilesystem(volume, { filesystem: 'vfat', label: LABEL }, context.signal);
  await writeFiles(volume, seedFiles(seed, ''), context);
  context.log(`wrote the seed to ${volume.name}`);
}

async function findSeedPartition(disk: LocalDisk, signal: AbortSignal): Promise<Volume | undefined> {
  for (const volume of (await volumesOn(disk, signal)).reverse()) {
    if (!volume.partition) continue;
    if (volume.partition.name === LABEL || (await probe(volume, signal)).label?.toUpperCase() === LABEL) return volume;
  }
  return undefined;
}

/** Where the seed partition goes. Undefined if the table is full or the end of the disk is not free. */
function placeSeed(disk: LocalDisk, { kind, partitions }: PartitionTable, seed: CloudInitSeed): Partition | undefined {
  const size = (8 + Math.floor(Buffer.byteLength(Object.values(seed).join('')) / MiB)) * MiB;
  const offset = usableEnd(disk, kind) - size;
  let number = 1;
  while (partitions.some((partition) => partition.number === number)) number++;
  if (number > (kind === 'gpt' ? 128 : 4) || offset < Math.max(MiB, ...partitions.map(endOf))) return undefined;
  return { number, offset, size, type: partitionTypes.fat[kind], name: kind === 'gpt' ? LABEL : undefined };
}

/** Warns of other seeds. cloud-init reads any volume with the label, such as an earlier install's on another disk. */
async function otherSeeds(disk: LocalDisk | undefined, { host, signal }: ActionContext): Promise<string[]> {
  const warnings: string[] = [];
  for (const other of await host.disks.list()) {
    const volume = other.path !== disk?.path && (await findSeedPartition(other, signal).catch(() => undefined));
    if (volume) warnings.push(`${volume.name} holds a seed too, and cloud-init may use that one. Wipe or remove it`);
  }
  return warnings;
}

/** Writes the network into the system's own files where cloud-init would get it wrong. Returns the seed to go with it. */
async function setUpNetwork(
  root: () => Promise<Volume>,
  seed: CloudInitSeed,
  context: ActionContext,
): Promise<{ seed: CloudInitSeed; warnings: string[] }> {
  let change: NetworkChange;
  try {
    change = await planNetwork(await root(), context);
  } catch (error) {
    context.signal.throwIfAborted();
    const problem = `the network is left to cloud-init (${(error as Error).message})`;
    context.log(problem);
    // Only a machine with named ports has files for netplan, and bonds and VLANs need names.
    const risk = 'It sets up none if a named port is absent, and loses settings of bonds and VLANs on NetworkManager';
    return { seed, warnings: context.machine.networkFiles?.netplan ? [`${problem}. ${risk}`] : [] };
  }
  await writeNetwork(change, context);
  return { seed: change.files.length > 0 ? { ...seed, 'network-config': 'config: disabled\n' } : seed, warnings: [] };
}

export const cloudInitAction = implement(cloudInit, async (input, context) => {
  const { signal } = context;
  const given = context.machine.seed;
  if (!given || !('user-data' in given))
    throw new Error('there are no cloud-init files to write. They come from the server, with a workflow');
  if (input.root) {
    const root = await findRoot(input.root, context);
    const { seed, warnings } = await setUpNetwork(async () => root, given, context);
    await seedRoot(root, seed, context);
    return { warnings: [...warnings, ...(await otherSeeds(undefined, context))] };
  }

  const disk = await findUnusedDisk(input.disk, context);
  const table = await readPartitionTable(disk, signal);
  await rereadPartitionTable(disk, signal);
  // This throws if the root is encrypted. A seed partition would give its secrets away.
  if (await hasEncryptedVolume(disk, signal)) await findRootOn(disk, signal);
  const { seed, warnings } = await setUpNetwork(() => findRootOn(disk, signal), given, context);
  warnings.push(...(await otherSeeds(disk, context)));
  const existing = await findSeedPartition(disk, signal);
  if (existing) {
    context.willWrite();
    await seedPartition(existing, seed, context);
    return { warnings };
  }

  const place = table && placeSeed(disk, table, seed);
  if (table && !place) context.log(`${disk.device} has no space for a seed partition`);
  if (!place) await seedRoot(await findRootOn(disk, signal), seed, context);
  if (!table) return { warnings };
  context.willWrite();
  await moveBackupGpt(disk, signal);
  if (input.grow) warnings.push(...(await growIntoFreeSpace(disk, context, place?.offset)));
  if (place) await addPartition(disk, place, signal);
  await rereadPartitionTable(disk, signal);
  if (place) await seedPartition(partitionVolume(disk, place), seed, context);
  return { warnings };
});
