import { MiB } from '../../../../src/contract/protocol/scalars.ts';
import { tryProgram } from '../../system/program.ts';
import { Device, ZEROS } from '../device.ts';
import type { LocalDisk } from '../disks.ts';

// One request to the kernel cannot be interrupted, so a cancel may wait for this much: seconds on a hard disk.
const STEP_BYTES = 1024 * MiB;

/** Lets the device or the host's filesystem make the zeros. A plain discard would promise nothing about later reads. */
async function offload(disk: LocalDisk, offset: number, length: number, signal: AbortSignal): Promise<boolean> {
  const [program, how] = disk.kind === 'file' ? ['fallocate', '--punch-hole'] : ['blkdiscard', '--zeroout'];
  const args = [how, `--offset=${offset}`, `--length=${length}`, disk.path];
  return (await tryProgram(program, args, { signal })).exitCode === 0;
}

async function writeOut(disk: LocalDisk, start: number, length: number, signal: AbortSignal): Promise<void> {
  const device = await Device.open(disk.path, disk.sectorSize);
  try {
    for (let done = 0; done < length; done += ZEROS.length) {
      signal.throwIfAborted();
      await device.write(start + done, ZEROS.subarray(0, length - done));
    }
    await device.flush();
  } finally {
    await device.close();
  }
}

/** With `writes`, every zero is written. That is for a disk whose own zeroing command does not work. */
export async function zeroDisk(
  disk: LocalDisk,
  how: 'fastest' | 'writes',
  signal: AbortSignal,
  progress: (fraction: number) => void,
): Promise<void> {
  for (let offset = 0; offset < disk.size; offset += STEP_BYTES) {
    const length = Math.min(STEP_BYTES, disk.size - offset);
    // Plain writes either work or give the real error.
    if (how === 'writes' || !(await offload(disk, offset, length, signal)))
      await writeOut(disk, offset, length, signal);
    progress((offset + length) / disk.size);
  }
}
