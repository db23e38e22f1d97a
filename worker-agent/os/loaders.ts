import { readFile, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { efiSuffix, type LoaderName } from '../../src/contract/schema/boot-image.ts';
import { messageOf } from '../../src/contract/schema/errors.ts';
import type { Architecture } from './architectures.ts';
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

/** Writes the loaders into `output`. `tree` has the `loaderPackages`. Returns the other packages that it used. */
export async function writeLoaders(
  architecture: Architecture,
  { tree, scratch, output }: { tree: string; scratch: string; output: string },
  log?: (message: string) => void,
): Promise<Package[]> {
  const { name: arch, debian, loaders, olderShimSha256 } = architecture;
  const files: LoaderFiles = {};
  const add = async (name: LoaderName, file: string, content: Buffer): Promise<void> => {
    await writeFile(join(output, file), content);
    files[name] = file;
  };
  const shim = `shim${efiSuffix[arch]}`;
  for (const [name, path] of Object.entries(loaders) as [LoaderName, string][]) {
    const file = name === 'latestShim' ? `${shim}-latest.efi` : basename(path, '.signed');
    await add(name, file, await readFile(join(tree, path)));
  }
  const snp = withFirmwareDrivers(await readFile(join(tree, loaders.isoUefi)));
  await add('snp', 'snp.efi', arch === 'aarch64' ? withoutSleep(snp) : snp);
  files.uefi ??= files.snp;

  const older = join(scratch, 'older-shim');
  try {
    const { name, version } = OLDER_SHIM;
    await extractPinned(`pool/main/s/${name}/${name}_${version}_${debian}.deb`, olderShimSha256, older);
    await add('shim', `${shim}.efi`, await readFile(join(older, loaders.latestShim)));
  } catch (error) {
    // A site without Secure Boot does not need it, and its mirror may have only one release.
    const remedy = "set INGOT_DEBIAN_ARCHIVE to Debian's archive of old releases, and build again with --refresh";
    log?.(`Debian 11's shim cannot be fetched: ${messageOf(error)}\nFor Secure Boot, ${remedy}`);
  }
  await writeFile(join(output, LIST), JSON.stringify(files));
  return files.shim ? [{ ...OLDER_SHIM, sha256: olderShimSha256 }] : [];
}

/** The name of each file that `writeLoaders` put in the directory. */
export async function builtLoaders(directory: string): Promise<LoaderFiles> {
  return JSON.parse(await readFile(join(directory, LIST), 'utf8'));
}
