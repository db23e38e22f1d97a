import type { Filesystem } from '../../../src/contract/protocol/actions/format.ts';
import { assertRoot, runProgram, tryProgram } from '../system/program.ts';
import { withScratchDirectory } from '../system/scratch.ts';
import { clearEnds, withFile } from './raw.ts';
import { type Volume, withBlockDevice } from './volume.ts';

interface FilesystemRequest {
  filesystem: Filesystem;
  label?: string;
  options?: string[];
}

type Maker = (volume: Volume, args: string[], signal: AbortSignal) => Promise<unknown>;

/** Given an offset, mkfs.fat would size the FAT for the whole disk. FAT32 needs 65,525 clusters and FAT16 4,085. */
function fatGeometry({ size, sectorSize }: Volume): string[] {
  const sectors = size / sectorSize;
  if (sectors < 16_384) return ['-F', '12', '-s', '8'];
  if (sectors < 68_000) return ['-F', '16', '-s', '2'];
  const cluster = [32_768, 4096].find((bytes) => size / bytes >= 131_072) ?? sectorSize;
  return ['-F', '32', '-s', String(cluster / sectorSize)];
}

/** Since 1.47, mke2fs turns on two features that the e2fsck of Ubuntu 22.04 and GRUB 2.06 refuse. */
async function compatibleExt(signal: AbortSignal): Promise<string[]> {
  const { stderr } = await tryProgram('mke2fs', ['-V'], { signal });
  const isOlder = Number(/^mke2fs 1\.(\d+)/.exec(stderr)?.[1]) < 47;
  return isOlder ? [] : ['-O', '^orphan_file,^metadata_csum_seed'];
}

/** Since 6.5, mkfs.xfs turns on large extent counts, which Linux before 5.19 and GRUB 2.06 cannot read. */
async function compatibleXfs(args: string[], signal: AbortSignal): Promise<string[]> {
  // mkfs.xfs refuses an option that is given twice, also if one is in a file of options.
  if (args.some((arg) => arg.includes('nrext64') || arg.startsWith('-c'))) return [];
  const { stdout } = await tryProgram('mkfs.xfs', ['-V'], { signal });
  return Number(/version (\d+)\./.exec(stdout)?.[1]) < 6 ? [] : ['-i', 'nrext64=0'];
}

const onBlockDevice =
  (program: string): Maker =>
  (volume, args, signal) =>
    withBlockDevice(volume, program, (device) => runProgram(program, ['-q', '-f', ...args, device], { signal }));

const makeExt =
  (type: string): Maker =>
  async ({ path, offset, size }, args, signal) => {
    const compatible = await compatibleExt(signal);
    // mke2fs uses only its last -E, so the offset is combined with any that the user gave.
    const extended = args.flatMap((arg, index) => (args[index - 1] === '-E' ? arg : (/^-E(.+)/.exec(arg)?.[1] ?? [])));
    const options = [...compatible, ...args, '-E', [...extended, `offset=${offset}`].join()];
    const kibibytes = `${Math.floor(size / 1024)}k`;
    return runProgram('mke2fs', ['-q', '-F', '-t', type, '-b', '4096', ...options, path, kibibytes], { signal });
  };

const makers: Record<Filesystem, Maker> = {
  ext4: makeExt('ext4'),
  ext3: makeExt('ext3'),
  ext2: makeExt('ext2'),
  vfat(volume, args, signal) {
    const { path, offset, size, sectorSize } = volume;
    const geometry = ['-S', String(sectorSize), ...fatGeometry(volume), `--offset=${offset / sectorSize}`];
    return runProgram('mkfs.fat', ['-I', '--mbr=n', ...geometry, ...args, path, String(Math.floor(size / 1024))], {
      signal,
    });
  },
  swap({ path, offset, size, isDevice }, args, signal) {
    if (isDevice) return runProgram('mkswap', ['-f', ...args, path], { signal });
    // mkswap takes no offset, and all it writes is one page.
    return withScratchDirectory((directory) =>
      withFile(`${directory}/swap`, 'w+', async (scratch) => {
        await scratch.truncate(size);
        await runProgram('mkswap', [...args, `${directory}/swap`], { signal });
        const { buffer } = await scratch.read(Buffer.alloc(65_536), 0, 65_536, 0);
        await withFile(path, 'r+', (file) => file.write(buffer, 0, Math.min(size, buffer.length), offset));
      }),
    );
  },
  async xfs(volume, args, signal) {
    return onBlockDevice('mkfs.xfs')(volume, [...(await compatibleXfs(args, signal)), ...args], signal);
  },
  btrfs: onBlockDevice('mkfs.btrfs'),
};

export async function makeFilesystem(
  volume: Volume,
  { filesystem, label, options = [] }: FilesystemRequest,
  signal: AbortSignal,
): Promise<void> {
  if (filesystem === 'xfs' || filesystem === 'btrfs') assertRoot(`making ${filesystem}`);
  await clearEnds(volume);
  const naming = label ? [filesystem === 'vfat' ? '-n' : '-L', label] : [];
  await makers[filesystem](volume, [...naming, ...options], signal);
}
