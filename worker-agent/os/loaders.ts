import { copyFile, readFile, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { efiSuffix, type LoaderName } from '../../src/contract/schema/boot-image.ts';
import { messageOf } from '../../src/contract/schema/errors.ts';
import type { Architecture } from './architectures.ts';
import { cached } from './cache.ts';
import { run } from './command.ts';
import { mainMirror, type Package } from './debian.ts';
import { withFirmwareDrivers, withoutSleep } from './snp.ts';

type LoaderFiles = Partial<Record<LoaderName, string>>;

const LIST = 'loaders.json';
/**
 * Every shim stores its list of revoked loaders (the SBAT level) in the firmware, for good. Debian 13's revokes each
 * GRUB from before 2025, which many installed systems have. Debian 11's has the shortest list of any shim that is not
 * revoked itself. It is named by version and digest, because an update of it would bring the longer list.
 */
const OLDER_SHIM = { name: 'shim-signed', version: '1.44~1+deb11u1+15.8-1~deb11u1' };

/** Unpacks one file of Debian's pool into `target`, from the first of the mirrors that has it with this digest. */
export async function extractPinned(path: string, sha256: string, target: string, mirrors?: string[]): Promise<void> {
  const failures: string[] = [];
  const oldReleases = process.env.INGOT_DEBIAN_ARCHIVE;
  for (const mirror of mirrors ?? [await mainMirror(), ...(oldReleases ? [oldReleases] : [])]) {
    const download = ['download-file', `${mirror.replace(/\/$/, '')}/${path}`, `${target}.deb`, `SHA256:${sha256}`];
    try {
      // apt's own downloader follows the host's proxy settings.
      await run('/usr/lib/apt/apt-helper', ['-o', 'Acquire::http::Timeout=20', ...download]);
      return void (await run('dpkg-deb', ['--extract', `${target}.deb`, target]));
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  throw new Error(failures.join('\n'));
}

/** Writes the loaders into `output`, all but the older shim. `tree` has the `loaderPackages`. */
export async function writeLoaders({ name: arch, loaders }: Architecture, tree: string, output: string): Promise<void> {
  const files: LoaderFiles = {};
  const add = async (name: LoaderName, file: string, content: Buffer): Promise<void> => {
    await writeFile(join(output, file), content);
    files[name] = file;
  };
  for (const [name, path] of Object.entries(loaders) as [LoaderName, string][]) {
    const file = name === 'latestShim' ? `shim${efiSuffix[arch]}-latest.efi` : basename(path, '.signed');
    await add(name, file, await readFile(join(tree, path)));
  }
  const snp = withFirmwareDrivers(await readFile(join(tree, loaders.isoUefi)));
  await add('snp', 'snp.efi', arch === 'aarch64' ? withoutSleep(snp) : snp);
  files.uefi ??= files.snp;
  await writeFile(join(output, LIST), JSON.stringify(files));
}

export const olderShimPackage = ({ olderShimSha256 }: Architecture): Package => ({
  ...OLDER_SHIM,
  sha256: olderShimSha256,
});

/** It has a cache entry of its own, so that each build tries again after a failed download. */
export async function olderShim(architecture: Architecture): Promise<Buffer> {
  const { name, version, sha256 } = olderShimPackage(architecture);
  const directory = await cached({ name: 'older-shim', inputs: [], settings: { sha256 } }, async (output, scratch) => {
    const tree = join(scratch, 'package');
    await extractPinned(`pool/main/s/${name}/${name}_${version}_${architecture.debian}.deb`, sha256, tree);
    await copyFile(join(tree, architecture.loaders.latestShim), join(output, 'shim.efi'));
  });
  return readFile(join(directory, 'shim.efi'));
}

/** The name of each file that `writeLoaders` put in the directory. */
export async function builtLoaders(directory: string): Promise<LoaderFiles> {
  return JSON.parse(await readFile(join(directory, LIST), 'utf8'));
}
