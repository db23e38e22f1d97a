import { basename } from 'node:path';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { assertRoot, runProgram, tryProgram } from '../system/program.ts';
import { kernelPartitions } from '../system/sysfs.ts';
import type { LocalDisk } from './disks.ts';
import { withLoopDevice } from './loop.ts';

/** Positions are in bytes. */
export interface Partition {
  number: number;
  offset: number;
  size: number;
  /** A GUID in upper case, or an MBR type in hex. */
  type: string;
  name?: string;
  uuid?: string;
}

export interface PartitionTable {
  kind: 'gpt' | 'mbr';
  partitions: Partition[];
}

export interface NewPartition extends Omit<Partition, 'uuid'> {
  bootable?: boolean;
}

interface SfdiskDump {
  partitiontable: {
    label: string;
    partitions?: { node: string; start: number; size: number; type: string; name?: string; uuid?: string }[];
  };
}

const QUIETLY = ['--quiet', '--no-reread', '--no-tell-kernel', '--wipe-partitions=never'];
const GPT_ENTRIES_BYTES = 128 * 128;

/** sfdisk assumes 512-byte sectors in a file, so a file with other sectors needs a loop device. */
function withDevice<T>(disk: LocalDisk, use: (path: string) => Promise<T>): Promise<T> {
  if (disk.kind !== 'file' || disk.sectorSize === 512) return use(disk.path);
  assertRoot('a partition table on a file with 4096-byte sectors');
  return withLoopDevice({ ...disk, offset: 0 }, use);
}

async function sfdisk(disk: LocalDisk, args: string[], input: string, signal: AbortSignal): Promise<void> {
  await withDevice(disk, (path) => runProgram('sfdisk', [...QUIETLY, ...args, path], { input, signal }));
}

/** Whether it is an MBR's container for logical partitions. */
export function isExtended({ type }: Partition): boolean {
  return ['5', 'f', '85'].includes(type);
}

export function endOf({ offset, size }: Pick<Partition, 'offset' | 'size'>): number {
  return offset + size;
}

/** Where the last partition may end: on a whole MiB, before the backup GPT or within MBR's 32-bit sector numbers. */
export function usableEnd(disk: Pick<LocalDisk, 'size' | 'sectorSize'>, kind: PartitionTable['kind']): number {
  const { size, sectorSize } = disk;
  const end = kind === 'gpt' ? size - GPT_ENTRIES_BYTES - sectorSize : Math.min(size, (2 ** 32 - 1) * sectorSize);
  return Math.floor(end / MiB) * MiB;
}

/** The last partition by position, not by number: cloud images put partition 1 after 14 and 15. */
export function lastPartition({ partitions }: PartitionTable): Partition | undefined {
  return partitions.toSorted((a, b) => a.offset - b.offset).at(-1);
}

/** Undefined when the disk has neither a GPT nor an MBR. */
export async function readPartitionTable(disk: LocalDisk, signal: AbortSignal): Promise<PartitionTable | undefined> {
  const { exitCode, stdout, stderr } = await withDevice(disk, (path) =>
    tryProgram('sfdisk', ['--json', path], { signal }),
  );
  if (exitCode !== 0) {
    if (stderr.includes('does not contain a recognized partition table')) return undefined;
    throw new Error(`cannot read the partition table of ${disk.device}: ${stderr}`);
  }
  // Some warnings come on stdout, ahead of the JSON.
  const { label, partitions = [] } = (JSON.parse(stdout.slice(stdout.indexOf('{'))) as SfdiskDump).partitiontable;
  if (label !== 'gpt' && label !== 'dos') return undefined;
  return {
    kind: label === 'gpt' ? 'gpt' : 'mbr',
    partitions: partitions.map(({ node, start, size, type, name, uuid }) => ({
      number: Number(/\d+$/.exec(node)?.[0]),
      offset: start * disk.sectorSize,
      size: size * disk.sectorSize,
      type,
      name,
      uuid,
    })),
  };
}

function scriptLine({ offset, size, type, name, bootable }: NewPartition, sectorSize: number): string {
  // sfdisk reads \xNN as a byte, so no name can end the quotes.
  const escaped = name && Buffer.from(name).toString('hex').replace(/../g, '\\x$&');
  const fields = [`start=${offset / sectorSize}`, `size=${size / sectorSize}`, `type=${type}`];
  return `${[...fields, escaped && `name="${escaped}"`, bootable && 'bootable'].filter(Boolean).join(', ')}\n`;
}

/** Replaces the table. Partitions are numbered in the order given. */
export async function writePartitionTable(
  disk: LocalDisk,
  kind: PartitionTable['kind'],
  partitions: NewPartition[],
  signal: AbortSignal,
): Promise<void> {
  const lines = partitions.map((partition) => scriptLine(partition, disk.sectorSize));
  await sfdisk(disk, ['--wipe=always'], `label: ${kind === 'gpt' ? 'gpt' : 'dos'}\n${lines.join('')}`, signal);
}

export async function addPartition(disk: LocalDisk, partition: NewPartition, signal: AbortSignal): Promise<void> {
  await sfdisk(disk, ['--wipe=never', '-N', String(partition.number)], scriptLine(partition, disk.sectorSize), signal);
}

/** An image smaller than its disk leaves the backup GPT in the middle. Does nothing to a disk with no GPT. */
export async function moveBackupGpt(disk: LocalDisk, signal: AbortSignal): Promise<void> {
  if ((await readPartitionTable(disk, signal))?.kind !== 'gpt') return;
  await sfdisk(disk, ['--relocate', 'gpt-bak-std'], '', signal);
}

/** Grows the last partition, though not its filesystem, up to `end`. The backup GPT must be at the end of the disk. */
export async function growLastPartition(
  disk: LocalDisk,
  table: PartitionTable,
  last: Partition,
  end: number,
  signal: AbortSignal,
): Promise<void> {
  // A logical partition can only grow after the extended one around it.
  const around = table.partitions.filter((partition) => last.number > 4 && isExtended(partition));
  for (const { number, offset } of [...around, last]) {
    await sfdisk(disk, ['--wipe=never', '-N', String(number)], `size=${(end - offset) / disk.sectorSize}\n`, signal);
  }
}

/** Makes the kernel's partition devices match the table. Partitions of mapped disks are reached by offset instead. */
export async function rereadPartitionTable(disk: LocalDisk, signal: AbortSignal): Promise<void> {
  if (disk.kind === 'file') return;
  const { exitCode } = await tryProgram('blockdev', ['--rereadpt', disk.path], { signal });
  if (exitCode === 0) return;
  // The kernel refuses while any partition is in use, and for most loop devices. partx goes one by one.
  if (disk.kind === 'real') await runProgram('partx', ['--update', disk.path], { signal });
  else if ((await kernelPartitions(basename(disk.path))).length > 0) {
    await tryProgram('partx', ['--update', disk.path], { signal });
  }
}
