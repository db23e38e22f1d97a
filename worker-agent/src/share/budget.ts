import { readFile, statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import type { Part } from '../../../src/contract/protocol/sharing.ts';
import { longestOf } from './buffers.ts';

export interface Budget {
  /** How many parts may be under way or waiting for the disk. Each may be in the agent's memory. */
  room: number;
  /** How many the engine may have as files, which in the boot image are in memory too. With 0, nothing is shared. */
  files: number;
}

/** For the engine, the decompressors and the disk's buffers. */
const RESERVE_BYTES = 96 * MiB;
const MAX_BYTES = 2048 * MiB;
const [MIN_ROOM, MAX_ROOM] = [3, 24];

export function budgetFor(parts: Part[], availableMemory: number, freeSpace: number): Budget {
  const bytes = Math.min(availableMemory - RESERVE_BYTES, availableMemory / 2, freeSpace * 0.75, MAX_BYTES);
  const count = Math.floor(bytes / longestOf(parts));
  const room = Math.min(MAX_ROOM, Math.max(MIN_ROOM, Math.floor(count / 3)));
  return { room, files: count >= 2 * room ? count - room : 0 };
}

export async function measureBudget(parts: Part[]): Promise<Budget> {
  // `os.freemem` in the boot image's Node does not count the page cache as free.
  const memory = await readFile('/proc/meminfo', 'utf8');
  const { bavail, bsize } = await statfs(tmpdir()).catch(() => ({ bavail: 0, bsize: 0 }));
  return budgetFor(parts, Number(/^MemAvailable: +(\d+)/m.exec(memory)?.[1]) * 1024, bavail * bsize);
}
