import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import { attribute, entries, holders, kernelPartitions } from '../system/sysfs.ts';

/** Linux refuses an exclusive open of a block device while it, or a partition of it, is in use. */
async function isBusy(device: string): Promise<boolean> {
  try {
    await (await open(device, constants.O_RDONLY | constants.O_EXCL)).close();
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EBUSY';
  }
}

async function describeUse(device: string): Promise<string> {
  const name = basename(device);
  const users = await holders(name);
  if (users.length > 0) return `it is part of ${users.join(' and ')}. The wipe action takes RAID, LVM and LUKS apart`;
  const sources = [name, ...(await kernelPartitions(name))].map((part) => `/dev/${part}`);
  const mounts = (await attribute('/proc/mounts')).split('\n').map((line) => line.split(' '));
  const mount = mounts.find(([source = '']) => sources.includes(source));
  return mount ? `${mount[0]} is mounted on ${mount[1]}. Unmount it first` : 'it is swap, or another program holds it';
}

async function loopsBackedBy(path: string): Promise<string[]> {
  const loops: string[] = [];
  for (const name of await entries('/sys/block')) {
    if ((await attribute(`/sys/block/${name}/loop/backing_file`)) === path) loops.push(`/dev/${name}`);
  }
  return loops;
}

/** Throws if the block device or file at `path`, or a loop device on top of it, is in use. */
export async function assertUnused(name: string, path: string): Promise<void> {
  for (const device of [path, ...(await loopsBackedBy(path))]) {
    if (await isBusy(device)) throw new Error(`${name} is in use: ${await describeUse(device)}`);
  }
}
