import { runProgram } from '../system/program.ts';
import type { Region } from './raw.ts';

export interface Extent extends Region {
  sectorSize: number;
}

/** Calls `use` with a loop device for part of a mapped disk, for programs that accept no offset or sector size. */
export async function withLoopDevice<T>(
  { path, offset, size, sectorSize }: Extent,
  use: (device: string) => Promise<T>,
): Promise<T> {
  const geometry = [`--offset=${offset}`, `--sizelimit=${size}`, `--sector-size=${sectorSize}`];
  const device = (await runProgram('losetup', ['--find', '--show', ...geometry, path])).trim();
  try {
    return await use(device);
  } finally {
    await runProgram('losetup', ['--detach', device]);
  }
}
