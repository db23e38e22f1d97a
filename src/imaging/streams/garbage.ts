import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MiB } from '../../contract/protocol/scalars.ts';

const BYTES_PER_COLLECTION = 4 * MiB;
const COLLECTIONS_PER_FULL = 64;

let collect: ((options?: { type: 'minor' }) => void) | undefined;
let allocated = 0;
let collections = 0;
let collectsFully = false;

/**
 * Counts a buffer that will soon be garbage, and collects after every few megabytes. V8 would let tens of megabytes
 * pile up, because buffers are outside its heap. Collecting the young generation early takes a fraction of a
 * millisecond and keeps the same pages in use.
 */
export function countGarbage(bytes: number): void {
  allocated += bytes;
  if (allocated < BYTES_PER_COLLECTION) return;
  allocated = 0;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc');
  }
  if (collectsFully && ++collections % COLLECTIONS_PER_FULL === 0) collect?.();
  else collect?.({ type: 'minor' });
}

/**
 * Over a long stream V8 would grow its young generation to 32 MB, and let the old one fill with garbage. This is for
 * the agent alone: a full collection of a server's heap would stall it.
 */
export function keepHeapSmall(): void {
  collectsFully = true;
  setFlagsFromString('--semi-space-growth-factor=1');
}
