import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { writePrivateFile } from './private-file.ts';

/**
 * Bounds a log that another program holds open for appending. Once it is over `maxBytes`, its last `maxBytes` move to
 * `PATH.1`, and it starts again empty. Lines that are written during the copy are lost.
 */
export async function rotateLog(path: string, maxBytes: number): Promise<void> {
  // The folder may be another user's, whose link must not lead this process to some other file.
  const file = await open(path, constants.O_RDWR | constants.O_NOFOLLOW).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  try {
    const { size = 0 } = (await file?.stat()) ?? {};
    if (!file || size <= maxBytes) return;
    const { buffer, bytesRead } = await file.read(Buffer.alloc(maxBytes), 0, maxBytes, size - maxBytes);
    await writePrivateFile(`${path}.1`, buffer.toString('utf8', buffer.indexOf('\n') + 1, bytesRead));
    await file.truncate();
  } finally {
    await file?.close();
  }
}
