import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import type { ImageFacts, ImageSystem } from '../../contract/protocol/image-facts.ts';
import { initramfsNames, newestKernelOf } from '../../contract/protocol/kernel-names.ts';
import { HEAD, layoutOf } from '../layout.ts';
import { driversOf } from './drivers.ts';
import { ImageFiles } from './files.ts';
import { defaultEntry } from './grub-menu.ts';
import { processorOf } from './processor.ts';

/** A damaged filesystem can keep its reader busy for ever. */
const TIMEOUT_MS = 240_000;
const MAX_VOLUMES = 32;
const MAX_TEXT_LENGTH = 100;
/** Where Fedora and Ubuntu keep the root on btrfs. */
export const ROOT_SUBVOLUMES = ['root', '@'];

/** A directory of the image, and the names in it. */
interface Folder {
  path: string;
  names: string[];
}

const folderAt = async (files: ImageFiles, path: string): Promise<Folder> => ({
  path,
  names: await files.list(`${path}/`),
});

async function readHead(image: string): Promise<Buffer> {
  const file = await open(image);
  return (await file.read(Buffer.alloc(HEAD), 0, HEAD, 0).finally(() => file.close())).buffer;
}

async function firmwareOf(files: ImageFiles, volumes: Folder[], head: Buffer): Promise<ImageSystem['firmware']> {
  // A BIOS runs the first 440 bytes. An image that is only for UEFI leaves them empty.
  const modes: ImageSystem['firmware'] = head.subarray(0, 440).some((byte) => byte !== 0) ? ['bios'] : [];
  for (const { path, names } of volumes) {
    const top = names.find((name) => name.toLowerCase() === 'efi/');
    const vendors = top ? (await files.list(`${path}/${top}`)).map((name) => `${path}/${top}${name}`) : [];
    if (vendors.length > 0 && (await files.list(...vendors)).some((name) => /\.efi$/i.test(name)))
      return [...modes, 'uefi'];
  }
  return modes;
}

async function findRoot(files: ImageFiles, volumes: Folder[]): Promise<string> {
  const isRoot = ({ names }: Folder): boolean => names.includes('etc/') && names.some((name) => /^lib\/?$/.test(name));
  const roots = volumes.filter(isRoot);
  for (const { path, names } of roots.length > 0 ? [] : volumes) {
    for (const name of ROOT_SUBVOLUMES.filter((each) => names.includes(`${each}/`)))
      roots.push(...[await folderAt(files, `${path}/${name}`)].filter(isRoot));
  }
  if (roots[0] && roots.length === 1) return roots[0].path;
  throw new Error(roots[0] ? 'it has several root filesystems' : 'it has no Linux root filesystem that can be read');
}

async function releaseOf(files: ImageFiles, root: string): Promise<Pick<ImageSystem, 'name' | 'release'>> {
  const text = (await files.text(`${root}/etc/os-release`)) ?? '';
  const field = (key: string): string | undefined =>
    new RegExp(`^${key}=["']?([ -~]{1,${MAX_TEXT_LENGTH}}?)["']?$`, 'm').exec(text)?.[1];
  const [id, version] = [field('ID'), field('VERSION_ID')];
  return { name: field('PRETTY_NAME'), release: id && version && `${id}-${version}` };
}

/** The kernel that GRUB's menu starts, or else the newest. Debian's menu puts a cloud kernel before a generic one. */
async function findKernel(
  files: ImageFiles,
  root: string,
  volumes: Folder[],
): Promise<{ version: string; initramfs: string[]; hasOthers: boolean }> {
  const boot = [await folderAt(files, `${root}/boot`), ...volumes].find(({ names }) => newestKernelOf(names));
  if (!boot) throw new Error('it has no /boot/vmlinuz-VERSION');
  const { path, names } = boot;
  const grub = names.find((name) => /^grub2?\/$/.test(name));
  const grubFile = async (name: string): Promise<string> =>
    (grub && (await files.text(`${path}/${grub}${name}`))) ?? '';
  const saved = /^saved_entry=(.+)$/m.exec(await grubFile('grubenv'))?.[1];
  const entry = defaultEntry(await grubFile('grub.cfg'), saved);
  const kernels = names.filter((name) => newestKernelOf([name]));
  // Red Hat's menu has no entries of its own. Its saved entry is a machine id and the kernel's version.
  const named = kernels.find((name) =>
    entry ? name === basename(entry.kernel) : saved?.endsWith(name.replace('vmlinuz', '')),
  );
  const kernel = named ?? (newestKernelOf(kernels) as string);
  if (!/^[\w.+~-]+$/.test(kernel) || kernel.length > MAX_TEXT_LENGTH) throw new Error("its kernel's name is unusual");
  const initramfs = new Set([
    ...initramfsNames(kernel),
    ...(named && entry ? entry.initrds.map((each) => basename(each)) : []),
  ]);
  return {
    version: kernel.replace('vmlinuz-', ''),
    hasOthers: kernels.length > 1,
    initramfs: names.filter((name) => initramfs.has(name)).map((name) => `${path}/${name}`),
  };
}

/** Reads a raw disk image, or a disk. What cannot be read is left out, and `system.unchecked` says why. */
export async function inspectImage(image: string, signal: AbortSignal): Promise<ImageFacts> {
  const head = await readHead(image);
  const layout = layoutOf(head);
  const facts: ImageFacts = { version: 1, sectorSize: layout?.sectorSize, system: {} };
  const { system } = facts;
  const deadline = AbortSignal.timeout(TIMEOUT_MS);
  const files = new ImageFiles(image, AbortSignal.any([signal, deadline]));
  try {
    const volumes: Folder[] = [];
    for (const path of (await files.volumes()).slice(0, MAX_VOLUMES)) volumes.push(await folderAt(files, path));
    if (layout) system.firmware = await firmwareOf(files, volumes, head);
    const root = await findRoot(files, volumes);
    Object.assign(system, await releaseOf(files, root), await processorOf(files, root));
    const kernel = await findKernel(files, root, volumes);
    system.kernel = kernel.version;
    facts.hasOtherKernels = kernel.hasOthers;
    facts.drivers = await driversOf(files, { root, ...kernel });
    if (!facts.drivers) throw new Error(`it has no list of modules in /lib/modules/${kernel.version}`);
  } catch (error) {
    signal.throwIfAborted();
    system.unchecked = deadline.aborted ? 'reading it took too long' : (error as Error).message.replace(/[^ -~]/g, '?');
  }
  return facts;
}
