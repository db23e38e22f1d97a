import { appendFile, stat } from 'node:fs/promises';
import { installer } from '../../../src/contract/protocol/actions/installer.ts';
import { BOOT_HINT, BOOT_HINT_VENDOR } from '../../../src/contract/protocol/boot-hint.ts';
import { type InstallerBoot, MARK_OFFSET } from '../../../src/contract/protocol/installer.ts';
import type { DiskSelector } from '../../../src/contract/protocol/machine.ts';
import { cpioArchive } from '../../../src/imaging/cpio.ts';
import type { ImageSink } from '../../../src/imaging/sink.ts';
import type { ActionContext } from '../context.ts';
import { loadKernelFile, startKernel } from '../disk/boot/kexec.ts';
import { canSetVariables, setVariable } from '../disk/boot/variables.ts';
import type { LocalDisk } from '../disk/disks.ts';
import { clearDisk } from '../disk/erase/quick.ts';
import { withFile } from '../disk/raw.ts';
import { describeDisk, findDisk, findUnusedDisk } from '../disk/selection.ts';
import { stopArraysAndVolumes } from '../disk/stack.ts';
import { copyFromLibrary } from '../image/library.ts';
import { commandLineFor, networkFile, ownBoot } from '../installer-boot.ts';
import { withScratchDirectory } from '../system/scratch.ts';
import { implement } from './action.ts';

async function fetchFile(name: string, index: string | undefined, path: string, context: ActionContext): Promise<void> {
  const { server } = context.host;
  if (!server || !index)
    throw new Error(`"${name}" must be a library image that is named when the workflow is created`);
  await withFile(path, 'w', async (file) => {
    const sink: ImageSink = {
      expect: () => undefined,
      lane: () => ({
        async write(offset, data) {
          const { bytesWritten } = await file.write(data, 0, data.length, offset);
          if (bytesWritten < data.length) throw new Error(`${name} does not fit in this machine's memory`);
        },
        end: async () => undefined,
      }),
    };
    const { size, digest } = await copyFromLibrary({ name, index, server }, sink, context);
    await file.truncate(size);
    context.log(`${name} is ${digest}`);
  });
}

/** The kernel unpacks one archive after another, each from a multiple of four bytes. */
async function addFiles(initrd: string, files: InstallerBoot['files']): Promise<void> {
  const padding = Buffer.alloc(-(await stat(initrd)).size & 3);
  const entries = files.map(({ path, content, executable }) => ({
    path: path.slice(1),
    data: Buffer.from(content),
    executable,
  }));
  await appendFile(initrd, Buffer.concat([padding, cpioArchive(entries)]));
}

async function chooseDisks(selectors: (DiskSelector | undefined)[], context: ActionContext): Promise<LocalDisk[]> {
  const disks: LocalDisk[] = [];
  for (const selector of selectors) {
    await stopArraysAndVolumes(await findDisk(selector, context), context);
    const disk = await findUnusedDisk(selector, context);
    if (disks.some(({ device }) => device === disk.device))
      throw new Error(`two of the disks mean ${describeDisk(disk)}`);
    disks.push(disk);
  }
  return disks;
}

export const installerAction = implement(installer, async (input, context) => {
  const boot = context.machine.installer;
  if (!boot) throw new Error('an installer needs the server, and so runs only in a workflow');
  const disks = await chooseDisks(input.disks ?? [undefined], context);
  const own = await ownBoot(context.host);

  // A kernel that Secure Boot refuses fails here, while the old system is still whole.
  await withScratchDirectory(async (directory) => {
    const [kernel, initrd] = [`${directory}/kernel`, `${directory}/initrd`];
    await fetchFile(input.kernel, input.kernelIndex, kernel, context);
    await fetchFile(input.initrd, input.initrdIndex, initrd, context);
    await addFiles(initrd, [...boot.files, { path: '/ingot/network', content: networkFile(own) }]);
    const cmdline = commandLineFor([...boot.args, ...input.args], own);
    context.log(`cmdline ${cmdline}`);
    if (context.host.inBootImage) await loadKernelFile(kernel, initrd, cmdline, context.signal);
  });

  // With the old system gone, an installer that fails cannot be followed by a boot that looks like a success.
  context.willWrite();
  for (const [index, disk] of disks.entries()) {
    await clearDisk(disk, context);
    await withFile(disk.path, 'r+', (file) => file.write(`${boot.marks[index]}\n`, MARK_OFFSET));
    context.log(`cleared ${describeDisk(disk)} for the installer`);
  }
  if (context.host.inBootImage && (await canSetVariables()))
    for (const name of Object.values(BOOT_HINT)) await setVariable(`${name}-${BOOT_HINT_VENDOR}`, undefined);
  return { leave: () => startKernel(context) };
});
