import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { moduleName } from '../../src/contract/protocol/kernel-names.ts';
import {
  type ArchitectureName,
  type BootFile,
  type BootManifest,
  bootManifest,
  efiSuffix,
  type SiteAdditions,
} from '../../src/contract/schema/boot-image.ts';
import { IngotError, messageOf } from '../../src/contract/schema/errors.ts';
import { cpioArchive } from '../../src/imaging/cpio.ts';
import { packagePath } from '../../src/platform/system/package.ts';
import { type Architecture, architectures } from './architectures.ts';
import { cached } from './cache.ts';
import { requirePackages, run } from './command.ts';
import { backported, extractPackages } from './debian.ts';
import { kernelFile, kernelPackages, kernelVersion, selectModules } from './drivers.ts';
import { koffiFiles } from './koffi.ts';
import { builtLoaders, olderShim, olderShimPackage, writeLoaders } from './loaders.ts';
import { assembleRoot, rootPackages } from './root-filesystem.ts';
import {
  addPackages,
  addSettings,
  checkSite,
  droppedAdditions,
  normalizeSite,
  placeModules,
  siteFiles,
} from './site.ts';

export interface BuildOptions {
  dataDir: string;
  arch?: ArchitectureName;
  /** By default, the additions of the image that is now in the data directory. */
  site?: SiteAdditions;
  /** Fetches Debian's packages again, for their security updates. */
  refresh?: boolean;
  log?: (message: string) => void;
}

const CONTENTS = 'contents.sha256';

/** Padded with zeros, because the kernel expects the next archive at a multiple of four bytes. */
function compressed(archive: Buffer): Buffer {
  const data = gzipSync(archive, { level: 9 });
  return Buffer.concat([data, Buffer.alloc(-data.length & 3)]);
}

/** The root filesystem stays compressed in RAM, at a third of its size. Only the files in use are unpacked. */
async function baseInitramfs(tree: string, squashfs: string): Promise<Buffer> {
  const modules = await selectModules(tree, (path) => ['loop', 'squashfs', 'overlay'].includes(moduleName(path)));
  const files = [
    { path: 'init', from: packagePath('worker-agent/os/initramfs/init') },
    { path: 'bin/busybox', from: join(tree, 'usr/bin/busybox') },
    ...modules.map((path) => ({ path: `modules/${basename(path)}`, from: join(tree, path) })),
  ];
  const bootstrapFiles = await Promise.all(
    files.map(async ({ path, from }) => ({ path, data: await readFile(from), executable: true })),
  );
  const root = cpioArchive([{ path: 'root.squashfs', data: await readFile(squashfs) }]);
  return Buffer.concat([compressed(cpioArchive(bootstrapFiles)), root]);
}

/** Owners, modes and times are fixed, so that the bytes depend on the files alone. Returns the files' digests. */
async function compressRoot(root: string, squashfs: string): Promise<string> {
  await run('chmod', ['-R', 'u=rwX,go=rX,a-st', root]);
  const compression = ['-comp', 'zstd', '-Xcompression-level', '18', '-b', '1M'];
  await run('mksquashfs', [root, squashfs, ...compression, '-all-root', '-no-xattrs', '-no-progress'], {
    env: { SOURCE_DATE_EPOCH: '0' },
  });
  return run('sh', ['-c', 'find . -type f -print0 | sort -z | xargs -0 sha256sum'], { cwd: root });
}

/** All of the boot image but the agent. */
function buildBase(architecture: Architecture, site: SiteAdditions, { refresh, log }: BuildOptions): Promise<string> {
  const { name, debian, loaderPackages } = architecture;
  const inputs = [
    packagePath('worker-agent/os'),
    ...koffiFiles(architecture).map(({ from }) => from),
    ...siteFiles(site),
  ];
  return cached({ name: `boot-${name}`, inputs, settings: site, refresh }, async (output, scratch) => {
    await requirePackages('boot-image');
    const [tree, root, squashfs] = [join(scratch, 'packages'), join(scratch, 'root'), join(scratch, 'root.squashfs')];
    log?.("Fetching Debian's packages");
    const added = site.packages ? await extractPackages(join(scratch, 'added'), debian, site.packages) : [];
    const kernel = kernelPackages(debian).map((each) => (site.kernel === 'backports' ? backported(each) : each));
    const standard = await extractPackages(tree, debian, [...kernel, ...loaderPackages, ...rootPackages]);
    log?.('Choosing programs, drivers and firmware');
    await assembleRoot(tree, root, architecture, await placeModules(tree, site));
    if (site.packages) await addPackages(join(scratch, 'added'), root);
    await addSettings(root, site);
    log?.('Compressing the root filesystem');
    await writeFile(join(output, CONTENTS), await compressRoot(root, squashfs));

    const version = await kernelVersion(tree);
    const packages = [...standard, ...added.filter((each) => !standard.some((other) => other.sha256 === each.sha256))];
    await writeLoaders(architecture, tree, output);
    await writeFile(join(output, 'origin.json'), JSON.stringify({ kernelVersion: version, packages }));
    await writeFile(join(output, 'initramfs.img'), await baseInitramfs(tree, squashfs));
    await copyFile(await kernelFile(tree), join(output, 'vmlinuz'));
  });
}

async function agentInitramfs(): Promise<Buffer> {
  const agent = packagePath('dist/ingot-agent.cjs');
  if (!existsSync(agent)) throw new IngotError('failed', `${agent} is missing. Run \`npm run build\` first`);
  return compressed(cpioArchive([{ path: 'ingot-agent.cjs', data: await readFile(agent), executable: true }]));
}

export function bootDirectory(dataDir: string, arch: ArchitectureName = 'x86_64'): string {
  return join(dataDir, 'boot', arch);
}

async function currentManifest(directory: string): Promise<BootManifest | undefined> {
  return readFile(join(directory, 'manifest.json'), 'utf8')
    .then((text) => bootManifest.parse(JSON.parse(text)))
    .catch(() => undefined);
}

/** Writes the boot image into the data directory. A running server can keep serving from there during the build. */
export async function buildBootImage(options: BuildOptions): Promise<BootManifest> {
  const architecture = architectures[options.arch ?? 'x86_64'];
  const directory = bootDirectory(options.dataDir, architecture.name);
  const current = await currentManifest(directory);
  // An upgrade rebuilds the image for its new agent, and must keep the site's drivers.
  const site = normalizeSite(options.site ?? current?.site ?? {});
  await checkSite(site ?? {});
  const dropped = droppedAdditions(current?.site, site);
  if (dropped.length > 0) options.log?.(`This build drops what the last one added: ${dropped.join(' ')}`);
  const agent = await agentInitramfs();
  await mkdir(directory, { recursive: true }).catch((cause: unknown) => {
    const message = `Cannot write the boot image: ${messageOf(cause)}. Choose another directory with --data-dir`;
    throw new IngotError('failed', message, [], { cause });
  });
  const base = await buildBase(architecture, site ?? {}, options);

  const publish = async (name: string, content?: Buffer): Promise<BootFile> => {
    const data = content ?? (await readFile(join(base, name)));
    await writeFile(join(directory, `.${name}`), data, { flush: true });
    await rename(join(directory, `.${name}`), join(directory, name));
    return { name, size: data.length, sha256: createHash('sha256').update(data).digest('hex') };
  };
  const loaders: Record<string, BootFile> = {};
  for (const [name, file] of Object.entries(await builtLoaders(base))) loaders[name] = await publish(file);
  const { kernelVersion, packages } = JSON.parse(await readFile(join(base, 'origin.json'), 'utf8'));
  const shimPackage = olderShimPackage(architecture);
  try {
    loaders.shim = await publish(`shim${efiSuffix[architecture.name]}.efi`, await olderShim(architecture));
  } catch (error) {
    const hasIt = current?.packages?.some(({ sha256 }) => sha256 === shimPackage.sha256);
    // A site without Secure Boot does not need it, and its mirror may have only one release.
    const remedy = "set INGOT_DEBIAN_ARCHIVE to Debian's archive of old releases, and build again";
    if (hasIt && current?.loaders.shim) loaders.shim = current.loaders.shim;
    else options.log?.(`Debian 11's shim cannot be fetched: ${messageOf(error)}\nFor Secure Boot, ${remedy}`);
  }
  if (loaders.shim) packages.push(shimPackage);
  const manifest: BootManifest = {
    arch: architecture.name,
    kernelVersion,
    kernel: await publish('vmlinuz'),
    initrds: [await publish('initramfs.img'), await publish('agent.img', agent)],
    loaders,
    contents: await publish(CONTENTS),
    site,
    packages,
  };
  await publish('manifest.json', Buffer.from(`${JSON.stringify(manifest, null, 2)}\n`));
  return manifest;
}
