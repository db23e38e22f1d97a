import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import type { BootManifest } from '../../src/schema/boot-image.ts';
import { IngotError, messageOf } from '../../src/schema/errors.ts';
import { packagePath } from '../../src/system/package.ts';
import { type Architecture, x86_64 } from './architectures.ts';
import { cached } from './cache.ts';
import { requirePackages, run } from './command.ts';
import { cpioArchive } from './cpio.ts';
import { extractPackages } from './debian.ts';
import { kernelVersion, moduleName, selectModules } from './drivers.ts';
import { assembleRoot, rootPackages } from './root-filesystem.ts';

export interface BuildOptions {
  dataDir: string;
  /** Fetches Debian's packages again, for their security updates. */
  refresh?: boolean;
  log?: (message: string) => void;
}

type BootFile = BootManifest['kernel'];

/** The kernel reads the next archive only from a multiple of four bytes, and skips zeros before it. */
function compressed(archive: Buffer): Buffer {
  const data = gzipSync(archive, { level: 9 });
  return Buffer.concat([data, Buffer.alloc(-data.length & 3)]);
}

/** The root filesystem stays compressed in RAM, a third of its size, and only what is used is ever unpacked. */
async function baseInitramfs(tree: string, squashfs: string): Promise<Buffer> {
  const modules = await selectModules(tree, (path) => ['loop', 'squashfs', 'overlay'].includes(moduleName(path)));
  const files = [
    { path: 'init', from: packagePath('worker-agent/os/initramfs/init') },
    { path: 'bin/busybox', from: join(tree, 'usr/bin/busybox') },
    ...modules.map((path) => ({ path: `modules/${basename(path)}`, from: join(tree, path) })),
  ];
  const starter = await Promise.all(
    files.map(async ({ path, from }) => ({ path, data: await readFile(from), executable: true })),
  );
  const root = cpioArchive([{ path: 'root.squashfs', data: await readFile(squashfs) }]);
  return Buffer.concat([compressed(cpioArchive(starter)), root]);
}

/** All of the boot image but the agent. */
function buildBase(architecture: Architecture, { refresh, log }: BuildOptions): Promise<string> {
  const entry = { name: `boot-${architecture.name}`, inputs: [packagePath('worker-agent/os')], refresh };
  return cached(entry, async (output, scratch) => {
    await requirePackages('boot-image');
    const [tree, root, squashfs] = [join(scratch, 'packages'), join(scratch, 'root'), join(scratch, 'root.squashfs')];
    log?.("Fetching Debian's packages");
    await extractPackages(tree, architecture.debian, [`linux-image-${architecture.debian}`, 'ipxe', ...rootPackages]);
    log?.('Choosing programs, drivers and firmware');
    await assembleRoot(tree, root, architecture);
    log?.('Compressing the root filesystem');
    const compression = ['-comp', 'zstd', '-Xcompression-level', '18', '-b', '512K'];
    await run('mksquashfs', [root, squashfs, ...compression, '-all-root', '-no-xattrs', '-no-progress']);

    const version = await kernelVersion(tree);
    await writeFile(join(output, 'kernel-version'), version);
    await writeFile(join(output, 'initramfs.img'), await baseInitramfs(tree, squashfs));
    await copyFile(join(tree, `boot/vmlinuz-${version}`), join(output, 'vmlinuz'));
    for (const path of Object.values(architecture.loaders)) {
      await copyFile(join(tree, path), join(output, basename(path)));
    }
  });
}

async function agentInitramfs(): Promise<Buffer> {
  const agent = packagePath('dist/ingot-agent.cjs');
  if (!existsSync(agent)) throw new IngotError('failed', `${agent} is missing. Run \`npm run build\` first`);
  return compressed(cpioArchive([{ path: 'ingot-agent.cjs', data: await readFile(agent), executable: true }]));
}

export function bootDirectory(dataDir: string): string {
  return join(dataDir, 'boot', x86_64.name);
}

export function bootFiles({ kernel, initrds, loaders }: BootManifest): BootFile[] {
  return [kernel, ...initrds, ...Object.values(loaders)];
}

/** Writes the boot image into the data directory. A running server may go on serving from there meanwhile. */
export async function buildBootImage(options: BuildOptions): Promise<BootManifest> {
  const architecture = x86_64;
  const directory = bootDirectory(options.dataDir);
  const agent = await agentInitramfs();
  await mkdir(directory, { recursive: true }).catch((cause: unknown) => {
    const message = `Cannot write the boot image: ${messageOf(cause)}. Choose another directory with --data-dir`;
    throw new IngotError('failed', message, [], { cause });
  });
  const base = await buildBase(architecture, options);

  const publish = async (name: string, content?: Buffer): Promise<BootFile> => {
    const data = content ?? (await readFile(join(base, name)));
    await writeFile(join(directory, `.${name}`), data, { flush: true });
    await rename(join(directory, `.${name}`), join(directory, name));
    return { name, size: data.length, sha256: createHash('sha256').update(data).digest('hex') };
  };
  const { bios, uefi } = architecture.loaders;
  const manifest: BootManifest = {
    arch: architecture.name,
    kernelVersion: await readFile(join(base, 'kernel-version'), 'utf8'),
    kernel: await publish('vmlinuz'),
    initrds: [await publish('initramfs.img'), await publish('agent.img', agent)],
    loaders: { ...(bios && { bios: await publish(basename(bios)) }), uefi: await publish(basename(uefi)) },
  };
  await publish('manifest.json', Buffer.from(`${JSON.stringify(manifest, null, 2)}\n`));
  return manifest;
}
