import type { LocalDisk } from '../disks.ts';
import { tryProgram } from '../program.ts';
import { MiB, writeZeros } from '../raw.ts';

// The kernel cannot be interrupted within one request, so this is what a cancel may wait for: seconds on a hard disk.
const STEP = 1024 * MiB;

/** Lets the device or the host's filesystem make the zeros. A plain discard would promise nothing about later reads. */
export async function zeroDisk(disk: LocalDisk, signal: AbortSignal, advance: (bytes: number) => void): Promise<void> {
  const [program, how] = disk.kind === 'file' ? ['fallocate', '--punch-hole'] : ['blkdiscard', '--zeroout'];
  for (let offset = 0; offset < disk.size; offset += STEP) {
    const length = Math.min(STEP, disk.size - offset);
    const { exitCode } = await tryProgram(program, [how, `--offset=${offset}`, `--length=${length}`, disk.path], {
      signal,
    });
    // Plain writes either work or give the real error.
    if (exitCode !== 0) await writeZeros(disk.path, offset, length);
    advance(length);
  }
}
