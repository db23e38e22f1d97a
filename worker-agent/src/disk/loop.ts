import { runProgram } from './program.ts';

export interface Extent {
  path: string;
  offset: number;
  size: number;
  sectorSize: number;
}

export function assertRoot(purpose: string): void {
  if (process.getuid?.() !== 0) throw new Error(`${purpose} needs root. Run the agent as root`);
}

/** Lends a block device for a stretch of a mapped disk, for the programs that take no offset or sector size. */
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
