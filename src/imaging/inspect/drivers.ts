import { basename, dirname } from 'node:path';
import type { ImageFacts, KernelModule } from '../../contract/protocol/image-facts.ts';
import { moduleName } from '../../contract/protocol/kernel-names.ts';
import { unpacked } from '../compression/decompress.ts';
import type { ImageFiles } from './files.ts';
import { modulesInInitramfs } from './initramfs.ts';

/** Disks, wired networks, the buses that lead to them, and modules from outside the kernel's tree. */
const RELEVANT =
  /^(?!kernel\/)|^kernel\/(net\/8021q|ubuntu|drivers\/(net(?!\/(wireless|can|wwan))|scsi|ata|nvme|block|mmc|ufs|message|usb\/(core|host|storage|dwc\d)|virtio|pci\/controller|hv|xen))\//;

/**
 * The drivers for which a missing firmware file matters, and whether the device is dead without it. Many others, such as
 * tg3 and r8169, name files that only some chips load, or that only improve them.
 */
const FIRMWARE_IS_VITAL = new Map([
  ...['aic94xx', 'bna', 'bnx2', 'bnx2x', 'cxgb3', 'liquidio', 'myri10ge', 'qed'].map((name) => [name, true] as const),
  // ice falls back to its "safe mode", and nfp to what is in the card's flash.
  ...['ice', 'nfp'].map((name) => [name, false] as const),
]);

/** The paths of the modules by their names. modules.dep is not enough, because it may be older than a deletion. */
async function modulePaths(files: ImageFiles, directory: string, index: string): Promise<Map<string, string>> {
  const listed = (index.match(/^[^:\s]+(?=:)/gm) ?? []).filter((path) => RELEVANT.test(path));
  const directories = [...new Set(listed.map(dirname))].map((path) => `${directory}/${path}`);
  const names = new Set(directories.length > 0 ? await files.list(...directories) : []);
  const absent = listed.find((path) => !names.has(basename(path)));
  const isListingRight = !absent || !(await files.read(`${directory}/${absent}`));
  const present = isListingRight ? listed.filter((path) => names.has(basename(path))) : listed;
  return new Map(present.map((path) => [moduleName(path), `${directory}/${path}`]));
}

/** The `firmware=` fields of a module. Their names carry a version that must match the kernel's. */
async function firmwareOf(files: ImageFiles, path: string): Promise<string[]> {
  const names = new Set<string>();
  let text = '';
  for await (const part of unpacked(files.stream(path), files.signal)) {
    text = text.slice(-256) + part.toString('latin1');
    for (const name of text.match(/(?<=\0firmware=)[\w./-]{1,200}(?=\0)/g) ?? []) names.add(name);
  }
  return [...names];
}

async function missingFirmware(
  files: ImageFiles,
  root: string,
  paths: Map<string, string>,
): Promise<Map<string, KernelModule['missingFirmware']>> {
  const missing = new Map<string, KernelModule['missingFirmware']>();
  for (const [name, isVital] of FIRMWARE_IS_VITAL) {
    const path = paths.get(name);
    const wanted = path ? await firmwareOf(files, path) : [];
    if (!wanted[0]) continue;
    const directories = [...new Set(wanted.map(dirname))].flatMap((each) => [each, `updates/${each}`]);
    const found = await files.list(...directories.map((each) => `${root}/lib/firmware/${each}`.replace(/\/\.$/, '')));
    const plainNames = found.map((file) => file.replace(/\.(xz|zst)$/, ''));
    if (wanted.some((file) => plainNames.includes(basename(file)))) continue;
    if (!(await files.read(`${root}/lib/firmware/${wanted[0]}`))) missing.set(name, { file: wanted[0], isVital });
  }
  // qede drives the port, and qed loads the firmware for it.
  return missing.set('qede', missing.get('qed'));
}

/** The drivers of one kernel. Undefined if the image has no index of its modules. */
export async function driversOf(
  files: ImageFiles,
  { root, version, initramfs }: { root: string; version: string; initramfs: string[] },
): Promise<ImageFacts['drivers']> {
  const directory = `${root}/lib/modules/${version}`;
  const [index, aliases, builtIn] = [
    await files.text(`${directory}/modules.dep`),
    await files.text(`${directory}/modules.alias`),
    await files.text(`${directory}/modules.builtin`),
  ];
  if (index === undefined || aliases === undefined || builtIn === undefined) return undefined;
  const paths = await modulePaths(files, directory, index);

  const early = new Set<string>();
  let unreadInitramfs: string | undefined;
  try {
    for (const path of initramfs)
      for (const each of await modulesInInitramfs(files.stream(path), files.signal)) early.add(moduleName(each));
  } catch (error) {
    files.signal.throwIfAborted();
    unreadInitramfs = (error as Error).message;
  }

  const firmware = await missingFirmware(files, root, paths);
  const modules = new Map<string, KernelModule>();
  for (const name of paths.keys())
    modules.set(name, { name, aliases: [], inInitramfs: early.has(name), missingFirmware: firmware.get(name) });
  for (const [, pattern = '', name = ''] of aliases.matchAll(/^alias (\w+:\S+) (\S+)$/gm))
    modules.get(name)?.aliases.push(pattern);
  return {
    builtIn: builtIn.split('\n').filter(Boolean).map(moduleName),
    modules: [...modules.values()],
    unreadInitramfs,
  };
}
