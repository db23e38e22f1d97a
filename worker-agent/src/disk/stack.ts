import { existsSync } from 'node:fs';
import { realpath, rm, rmdir } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import type { VolumeSelector } from '../../../src/contract/protocol/actions/volume.ts';
import type { ActionContext } from '../context.ts';
import { runProgram } from '../system/program.ts';
import { attribute, entries, holders } from '../system/sysfs.ts';
import type { LocalDisk } from './disks.ts';
import { assertUnused } from './in-use.ts';
import { assertUnpartitioned, findUnusedVolume, type Volume } from './volume.ts';

// RAID arrays, logical volumes and encrypted volumes, which the kernel stacks on disks.

/** Makes mdadm, LVM and dmsetup manage /dev themselves. */
export const WITHOUT_UDEV = { MDADM_NO_UDEV: '1', DM_DISABLE_UDEV: '1', LVM_SUPPRESS_FD_WARNINGS: '1' };

/** The volumes of a new array or group. Each must be unused, and no volume may be named twice. */
export async function findMembers(selectors: VolumeSelector[], context: ActionContext): Promise<Volume[]> {
  const members: Volume[] = [];
  for (const selector of selectors) {
    const member = await findUnusedVolume(selector, context);
    await assertUnpartitioned(member, context.signal);
    if (members.some(({ path }) => path === member.path)) throw new Error(`two of the members are ${member.name}`);
    members.push(member);
  }
  return members;
}

/** The kernel's names for a block device and all that lies beneath it, down to the disks. */
export async function layersOf(device: string): Promise<string[]> {
  const directory = await realpath(`/sys/class/block/${basename(device)}`);
  const below = existsSync(`${directory}/partition`) ? [dirname(directory)] : await entries(`${directory}/slaves`);
  return [...new Set([basename(device), ...(await Promise.all(below.map(layersOf))).flat()])];
}

async function stopHolders(name: string, context: ActionContext): Promise<void> {
  const options = { signal: context.signal, env: WITHOUT_UDEV };
  for (const holder of await holders(name)) {
    // It may have been stopped already through another of its members.
    if (!existsSync(`/sys/class/block/${holder}`)) continue;
    await stopHolders(holder, context);
    const mapping = await attribute(`/sys/class/block/${holder}/dm/name`);
    await assertUnused(mapping || holder, `/dev/${holder}`);
    if (mapping) await runProgram('dmsetup', ['remove', mapping], options);
    else await runProgram('mdadm', ['--stop', `/dev/${holder}`], options);
    // Remove LVM's link, or it would point to the next volume with this device number. In a mapping's name, the dashes
    // of the group's and the volume's names are doubled.
    const [group, volume] = mapping.split(/(?<!-)-(?!-)/).map((part) => part.replaceAll('--', '-'));
    if (volume) {
      await rm(`/dev/${group}/${volume}`, { force: true });
      // vgcreate refuses a name that is in /dev. This succeeds once the group's last link has gone.
      await rmdir(`/dev/${group}`).catch(() => undefined);
    }
    context.log(`stopped ${mapping || holder}`);
  }
}

/** Stops, from the top down, the arrays and volumes that hold any part of a disk. It erases none of them. */
export async function stopArraysAndVolumes(disk: LocalDisk, context: ActionContext): Promise<void> {
  if (disk.kind === 'real') await stopHolders(basename(disk.path), context);
}
