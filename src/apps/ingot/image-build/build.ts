import { randomBytes, randomUUID } from 'node:crypto';
import { mkdir, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { requirePackages, run } from '../../../../worker-agent/os/command.ts';
import type { Mirrors } from '../../../../worker-agent/os/mirrors.ts';
import { formatBytes, MiB } from '../../../contract/protocol/scalars.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { cacheDir } from '../../../platform/system/directories.ts';
import { type SectorSize, writeDisk } from './disk.ts';
import {
  fetchKubernetes,
  installKubernetes,
  KUBERNETES_FILES,
  KUBERNETES_PACKAGES,
  type KubernetesRelease,
} from './kubernetes.ts';
import { type ReleaseName, releases, sourcesOf } from './releases.ts';
import { inSandbox, ScriptFailure } from './sandbox.ts';
import { configureSystem, findKeyring, installPackages } from './system.ts';
import { systemFiles } from './system-files.ts';

export interface ImageRecipe extends Partial<Mirrors> {
  release: ReleaseName;
  sectorSize: SectorSize;
  packages: string[];
  kubernetes?: KubernetesRelease;
}

export interface BuildContext {
  signal: AbortSignal;
  log(line: string): void;
  /** Gets what the distribution's tools print. */
  onLine?: (line: string) => void;
}

const OTHER_DIRECTORY = 'Free some space, or set INGOT_CACHE_DIR to a directory on another filesystem';
const NEEDS_HOST = 'Build on a host or in a virtual machine: a container may not mount filesystems or use loop devices';

/** The next step, by what a tool printed. The first match counts. */
const HINTS: [RegExp, string][] = [
  [/No space left on device|enough free space/, OTHER_DIRECTORY],
  [/^cannot download /m, 'Check the version and https_proxy, or name a copy of the releases with --kubernetes-mirror'],
  [/Unable to locate package|has no installation candidate/, 'Check the names given with --package'],
  [
    /NO_PUBKEY|Missing key|is not signed/,
    "Upgrade this host's debian-archive-keyring or ubuntu-keyring, and check that the mirror is the distribution's",
  ],
  [
    /Failed to fetch|does not have a Release file/,
    'Check the network and http_proxy, or name a mirror that this host can reach with --mirror and --security-mirror',
  ],
  [/^(unshare|losetup|mknod): /m, NEEDS_HOST],
];

async function assertHostCanBuild({ release }: ImageRecipe, signal: AbortSignal): Promise<void> {
  if (process.platform !== 'linux' || process.arch !== 'x64')
    throw new IngotError('unavailable', 'images are for x86-64, and are built on it. Use a Debian or Ubuntu host');
  if (process.getuid?.() !== 0)
    throw new IngotError('forbidden', 'only root can build an image. Run the command again with sudo -E');
  await requirePackages('image-build');
  await mkdir(cacheDir(), { recursive: true });
  const { bavail, bsize } = await statfs(cacheDir());
  const needed = releases[release].distribution.scratchGiB * 1024 * MiB;
  if (bavail * bsize < needed) {
    const problem = `the build needs ${formatBytes(needed)} in ${cacheDir()}, which has ${formatBytes(bavail * bsize)}`;
    throw new IngotError('unavailable', `${problem}. ${OTHER_DIRECTORY}`);
  }
  await inSandbox('losetup --find', { signal });
}

/** Its name has the form that the cache removes in time, in case this process is killed. */
async function withScratch(work: (scratch: string) => Promise<void>): Promise<void> {
  const scratch = join(cacheDir(), `image-build-${randomBytes(8).toString('hex')}`);
  await mkdir(scratch);
  try {
    await work(scratch);
  } finally {
    await run('rm', ['-rf', '--one-file-system', scratch]);
  }
}

async function build(recipe: ImageRecipe, file: string, scratch: string, context: BuildContext): Promise<void> {
  const { sectorSize, kubernetes } = recipe;
  const packages = [...recipe.packages, ...(kubernetes ? KUBERNETES_PACKAGES : [])];
  const { log } = context;
  const release = releases[recipe.release];
  const sources = await sourcesOf(release, recipe);
  const ids = { root: randomUUID(), esp: randomBytes(4).toString('hex').toUpperCase() };
  const tree = join(scratch, 'root');
  const disk = join(scratch, 'disk.raw');
  const programs = join(scratch, 'kubernetes');

  if (kubernetes) {
    log(`Downloading Kubernetes ${kubernetes.version}.`);
    await fetchKubernetes(programs, kubernetes, context);
  }
  log(`Installing the packages of ${recipe.release}. This takes several minutes.`);
  await installPackages(tree, { release, sources, packages, keyring: await findKeyring(release, scratch) }, context);
  await configureSystem(tree, { ...systemFiles(release, sources, ids), ...(kubernetes && KUBERNETES_FILES) }, context);
  if (kubernetes) await installKubernetes(tree, programs, context);
  log('Writing the disk, its initramfs and its boot loaders.');
  await writeDisk(disk, tree, { sectorSize, ids }, context);
  log('Compressing it.');
  await inSandbox('exec zstd -q -f -T0 -o "$1" "$2"', { ...context, args: [file, disk] });
}

/** Writes a raw disk image, compressed with zstd, to `file`. Nothing else stays on this host, whatever happens. */
export async function buildImage(recipe: ImageRecipe, file: string, context: BuildContext): Promise<void> {
  try {
    await assertHostCanBuild(recipe, context.signal);
    await withScratch((scratch) => build(recipe, file, scratch, context));
  } catch (error) {
    context.signal.throwIfAborted();
    if (!(error instanceof ScriptFailure)) throw error;
    const hint = HINTS.find(([pattern]) => pattern.test(error.output))?.[1] ?? 'To see all the output, add --verbose';
    throw new IngotError('failed', `the build failed:\n${error.message}\n${hint}`);
  }
}
