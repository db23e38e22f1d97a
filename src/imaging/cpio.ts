import { constants } from 'node:fs';

export interface CpioFile {
  /** Relative to the root; the directories above it are added. */
  path: string;
  data: Buffer;
  executable?: boolean;
}

function padding(length: number): Buffer {
  return Buffer.alloc(-length & 3);
}

function entry(inode: number, path: string, mode: number, data: Buffer = Buffer.alloc(0)): Buffer[] {
  const name = Buffer.from(`${path}\0`);
  // inode, mode, uid, gid, links, mtime, size, four device numbers, length of the name, checksum
  const fields = [inode, mode, 0, 0, 1, 0, data.length, 0, 0, 0, 0, name.length, 0];
  const header = Buffer.from(`070701${fields.map((field) => field.toString(16).padStart(8, '0')).join('')}`);
  return [header, name, padding(header.length + name.length), data, padding(data.length)];
}

/** An archive in the "newc" format, which the kernel unpacks as an initramfs. Equal files give equal bytes. */
export function cpioArchive(files: CpioFile[]): Buffer {
  const directories = new Set(
    files.flatMap(({ path }) => [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index))),
  );
  return Buffer.concat([
    ...[...directories].flatMap((path, index) => entry(index + 1, path, constants.S_IFDIR | 0o755)),
    ...files.flatMap(({ path, data, executable }, index) =>
      entry(directories.size + index + 1, path, constants.S_IFREG | (executable ? 0o755 : 0o644), data),
    ),
    ...entry(0, 'TRAILER!!!', 0),
  ]);
}
