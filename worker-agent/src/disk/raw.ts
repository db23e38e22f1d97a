import { type FileHandle, open } from 'node:fs/promises';

export const MiB = 1024 * 1024;

export async function withFile<T>(path: string, flags: string, use: (file: FileHandle) => Promise<T>): Promise<T> {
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
