import type { Filesystem } from '../../../src/contract/protocol/actions/format.ts';
import { assertRoot, runProgram } from '../system/program.ts';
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

const onBlockDevice =
  (program: string): Maker =>
  (volume, args, signal) =>
    withBlockDevice(volume, program, (device) => runProgram(program, ['-q', '-f', ...args, device], { signal }));

const makeExt =
  (type: string): Maker =>
  ({ path, offset, size, isDevice }, args, signal) => {
    // The boot image's mke2fs is newer than many installed systems, whose GRUB or e2fsck refuse these two features.
    const compatible = isDevice ? ['-O', '^orphan_file,^metadata_csum_seed'] : [];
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
  xfs(volume, args, signal) {
    // The boot image's mkfs.xfs turns on large extent counts, which a kernel before 5.19 cannot mount.
    const isChosen = args.some((arg) => arg.includes('nrext64'));
    return onBlockDevice('mkfs.xfs')(
      volume,
      volume.isDevice && !isChosen ? ['-i', 'nrext64=0', ...args] : args,
      signal,
    );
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
