import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MiB } from '../../contract/protocol/scalars.ts';

const BETWEEN_COLLECTIONS = 4 * MiB;
const FULL_EVERY = 64;

let collect: ((options?: { type: 'minor' }) => void) | undefined;
let allocated = 0;
let collections = 0;
let frugal = false;

/**
 * Tells of a buffer that will soon be garbage. V8 lets tens of megabytes of them pile up, since they lie outside
 * its heap; collecting the young generation early takes a fraction of a millisecond and keeps the same pages in use.
 */
export function countGarbage(bytes: number): void {
  allocated += bytes;
  if (allocated < BETWEEN_COLLECTIONS) return;
  allocated = 0;
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc');
  }
  if (frugal && ++collections % FULL_EVERY === 0) collect?.();
  else collect?.({ type: 'minor' });
}

/**
 * Over a long stream V8 would grow its young generation to 32 MB, and let the old one fill with garbage. This is for
 * the agent alone: a full collection of a server's heap would stall it.
 */
export function keepHeapSmall(): void {
  frugal = true;
  setFlagsFromString('--semi-space-growth-factor=1');
}
