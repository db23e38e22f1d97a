import { type FileHandle, open } from 'node:fs/promises';
import { MiB } from '../../../src/contract/protocol/scalars.ts';

/** A range of bytes in a file or block device. */
export interface Region {
  path: string;
  offset: number;
  size: number;
}

export async function withFile<T>(
  path: string,
  flags: string | number,
  use: (file: FileHandle) => Promise<T>,
): Promise<T> {
  const file = await open(path, flags);
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}

/** On a block device this also empties the drive's own write cache. */
export function syncFile(path: string): Promise<void> {
  return withFile(path, 'r', (file) => file.sync());
}

export async function writeZeros(path: string, offset: number, length: number): Promise<void> {
  const zeros = Buffer.alloc(Math.min(length, MiB));
  await withFile(path, 'r+', async (file) => {
    for (let done = 0; done < length; ) {
      done += (await file.write(zeros, 0, Math.min(zeros.length, length - done), offset + done)).bytesWritten;
    }
    await file.datasync();
  });
}

/**
 * Zeroes both ends of a region, where signatures are stored. At the start, the last signature is LUKS2's second header,
 * at 4 MiB. At the end are the backup GPT, RAID metadata 0.9 and 1.0, firmware RAID and ZFS's last two labels.
 */
export async function clearEnds({ path, offset, size }: Region): Promise<void> {
  const tail = Math.min(size, MiB);
  await writeZeros(path, offset, Math.min(size, 5 * MiB));
  await writeZeros(path, offset + size - tail, tail);
}
