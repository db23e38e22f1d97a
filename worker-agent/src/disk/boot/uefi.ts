import { existsSync } from 'node:fs';
import { partitionTypes } from '../../../../src/contract/protocol/actions/partition.ts';
import { entries } from '../../system/sysfs.ts';
import type { LocalDisk } from '../disks.ts';
import { type Volume, volumesOn } from '../volume.ts';

/** Marks the entries that Ingot made and may remove. */
const OUR_PREFIX = 'Ingot: ';
const NETWORK_PATH = /\b(MAC|IPv4|IPv6|Uri)\(/;

export interface NewEntry {
  disk: string;
  partition: number;
  /** With forward slashes. */
  loader: string;
}

interface Nvram {
  current?: string;
  order: string[];
  entries: { id: string; text: string }[];
}

/** Runs efibootmgr and returns what it prints. */
type Efibootmgr = (args: string[]) => Promise<string>;

export function bootedByUefi(): boolean {
  return existsSync('/sys/firmware/efi');
}

/** What UEFI's file names call a processor, given Node's name for it. */
export const efiSuffixOf = (arch: string = process.arch): string => (arch === 'arm64' ? 'aa64' : 'x64');

export async function findEsp(disk: LocalDisk, signal: AbortSignal): Promise<Volume | undefined> {
  const types: string[] = Object.values(partitionTypes.efi);
  return (await volumesOn(disk, signal)).find(({ partition }) => types.includes(partition?.type ?? ''));
}

/**
 * The best loader in a mounted EFI system partition. A vendor's own comes before the fallback path, where shim would
 * make an entry for itself and put it first in the order.
 */
export async function findLoader(esp: string, arch: string = process.arch): Promise<string | undefined> {
  const suffix = efiSuffixOf(arch);
  const paths: string[] = [];
  for (const top of (await entries(esp)).filter((name) => name.toLowerCase() === 'efi')) {
    for (const vendor of await entries(`${esp}/${top}`)) {
      paths.push(...(await entries(`${esp}/${top}/${vendor}`)).map((file) => `/${top}/${vendor}/${file}`));
    }
  }
  // SUSE's shim has no suffix.
  const own = [`shim${suffix}`, 'shim', `grub${suffix}`].map((name) => `(?!boot/)[^/]+/${name}`);
  const preferred = [...own, `systemd/systemd-boot${suffix}`, `boot/boot${suffix}`];
  return preferred.flatMap((stem) => paths.filter((path) => new RegExp(`^/efi/${stem}\\.efi$`, 'i').test(path)))[0];
}

async function readNvram(efibootmgr: Efibootmgr): Promise<Nvram> {
  const listing = await efibootmgr(['--verbose']);
  return {
    current: /^BootCurrent: (\w{4})/m.exec(listing)?.[1],
    order: /^BootOrder: (\S+)/m.exec(listing)?.[1]?.split(',') ?? [],
    entries: [...listing.matchAll(/^Boot([\dA-F]{4})\*? +(.*)$/gm)].map(([, id = '', text = '']) => ({ id, text })),
  };
}

function ourIds({ entries }: Nvram): string[] {
  return entries.filter(({ text }) => text.startsWith(OUR_PREFIX)).map(({ id }) => id);
}

/**
 * With `networkFirst`, our entries follow the network entry that booted the agent, not the last network entry.
 * Otherwise the firmware tries PXE over IPv6 and HTTP boot on every port before it tries a disk, which takes minutes.
 */
function bootOrder(nvram: Nvram, networkFirst: boolean): string[] {
  const ours = ourIds(nvram);
  const others = nvram.order.filter((id) => !ours.includes(id) && nvram.entries.some((entry) => entry.id === id));
  const textOf = (id: string): string => nvram.entries.find((entry) => entry.id === id)?.text ?? '';
  // Some vendors' network entries have a private device path, so the current entry counts too, unless it is a disk.
  const network = others.filter(
    (id) => NETWORK_PATH.test(textOf(id)) || (id === nvram.current && !/\bHD\(/.test(textOf(id))),
  );
  const ahead = networkFirst ? network.slice(0, Math.max(0, network.indexOf(nvram.current ?? '')) + 1) : [];
  return [...ahead, ...ours, ...others.filter((id) => !ahead.includes(id))];
}

/** Replaces our entries and returns the new boot order. */
export async function setBootEntries(
  wanted: NewEntry[],
  networkFirst: boolean,
  efibootmgr: Efibootmgr,
): Promise<string[]> {
  // Removed first, in case they are what fills the NVRAM.
  for (const id of ourIds(await readNvram(efibootmgr))) await efibootmgr(['--bootnum', id, '--delete-bootnum']);
  for (const [index, { disk, partition, loader }] of wanted.entries()) {
    const vendor = /^\/efi\/(?!boot\/)([^/]+)\//i.exec(loader)?.[1] ?? 'disk';
    const label = `${OUR_PREFIX}${vendor}${index > 0 ? ` ${index + 1}` : ''}`;
    const place = ['--disk', disk, '--part', String(partition), '--loader', loader.replaceAll('/', '\\')];
    await efibootmgr(['--create-only', '--label', label, ...place]);
  }
  const order = bootOrder(await readNvram(efibootmgr), networkFirst);
  await efibootmgr(['--bootorder', order.join()]);
  return order;
}
