import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, readFile, rm, utimes, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { IngotError } from '../../../contract/schema/errors.ts';

/** By path. */
export type Files = Record<string, Buffer | string>;

export interface IsoContents {
  /** The EFI system partition. */
  esp: Files;
  /** The disc's own filesystem. */
  disc: Files;
  /** The MBR code of isolinux. With it, `disc` must have isolinux/isolinux.bin, and the ISO also boots under a BIOS. */
  hybridMbr?: Buffer;
}

const PACKAGES: Record<string, string> = { xorriso: 'xorriso', mformat: 'mtools', mcopy: 'mtools' };
// A BMC reads the ISO in pieces, over minutes and from any replica, so equal contents must give equal bytes.
const EPOCH = Date.UTC(2000, 0) / 1000;
const [SECTOR, TRACK] = [512, 32];

async function run(directory: string, program: string, args: string[]): Promise<void> {
  const env = { PATH: process.env.PATH, SOURCE_DATE_EPOCH: String(EPOCH), TZ: 'UTC', LC_ALL: 'C.UTF-8' };
  await promisify(execFile)(program, args, { cwd: directory, env, timeout: 60_000 }).catch((error) => {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    if (code === 'ENOENT')
      throw new IngotError('failed', `making an ISO takes ${program}. Install ${PACKAGES[program]} on the server`);
    throw new IngotError('failed', `${program} could not make the ISO: ${stderr?.trim().split('\n').at(-1)}`);
  });
}

async function writeTree(root: string, files: Files): Promise<void> {
  await mkdir(root);
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    await writeFile(join(root, path), content);
    await utimes(join(root, path), EPOCH, EPOCH);
  }
}

async function writeEsp(directory: string, files: Files): Promise<void> {
  const bytes = Object.values(files).reduce((sum, content) => sum + Buffer.byteLength(content), 256 << 10);
  const geometry = ['-t', String(Math.ceil(bytes / SECTOR / TRACK)), '-h', '1', '-s', String(TRACK)];
  await run(directory, 'mformat', ['-i', 'esp.img', '-C', ...geometry, '-N', '1', '-v', 'INGOT', '::']);
  await writeTree(join(directory, 'esp'), files);
  // One file at a time, because mcopy would copy a directory's entries in the order of the host's filesystem.
  for (const path of Object.keys(files)) {
    const parents = [...path.matchAll(/\//g)].map((slash) => `::${path.slice(0, slash.index)}`);
    for (const parent of parents) await run(directory, 'mmd', ['-i', 'esp.img', '-Ds', parent]).catch(() => undefined);
    await run(directory, 'mcopy', ['-i', 'esp.img', '-m', `esp/${path}`, `::${path}`]);
  }
}

/** An image that starts both as a disc and from a USB stick. */
export async function makeIso({ esp, disc, hybridMbr }: IsoContents): Promise<Buffer> {
  const directory = await mkdtemp(join(tmpdir(), 'ingot-iso-'));
  try {
    await writeEsp(directory, esp);
    await writeTree(join(directory, 'disc'), disc);
    if (hybridMbr) await writeFile(join(directory, 'mbr'), hybridMbr);
    const bios = '-isohybrid-mbr mbr -b isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table';
    const command = [
      `-as mkisofs -quiet -r -V INGOT --set_all_file_dates @${EPOCH} -o boot.iso -c boot.cat`,
      ...(hybridMbr ? [bios, '-eltorito-alt-boot'] : []),
      '-append_partition 2 0xef esp.img -e --interval:appended_partition_2:all:: -no-emul-boot disc',
    ];
    await run(directory, 'xorriso', command.join(' ').split(' '));
    return await readFile(join(directory, 'boot.iso'));
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
