import { setTimeout as sleep } from 'node:timers/promises';
import type { FullMethod } from '../../../../src/contract/protocol/erasure.ts';

/** What the NVMe, ATA and SCSI erases need to work with one drive. */
export interface Drive {
  path: string;
  /** Runs a program and returns what it prints. A cancel does not end it: a drive cannot be stopped once it has begun. */
  run(program: string, args: string[]): Promise<string>;
  /** Ends the wait for an erase. The drive itself continues. */
  signal: AbortSignal;
  log(line: string): void;
  /** From 0 to 1. */
  progress(fraction: number): void;
}

/** An erase that the drive carries out itself. */
export interface DriveErase {
  method: FullMethod;
  /** It also erases the drive's other NVMe namespaces. */
  reachesAllNamespaces?: boolean;
  start(): Promise<unknown>;
}

export type SanitizeState = { state: 'running'; fraction: number } | { state: 'idle' | 'failed' };

const MAX_POLL_MS = 5000;

/**
 * Waits until no sanitize is running. A drive resumes one after a power cut, and refuses reads and writes meanwhile.
 */
export async function awaitSanitize(drive: Drive, read: () => Promise<SanitizeState>): Promise<'idle' | 'failed'> {
  for (let pause = 50; ; pause = Math.min(2 * pause, MAX_POLL_MS)) {
    const status = await read();
    if (status.state !== 'running') return status.state;
    drive.progress(status.fraction);
    await sleep(pause, undefined, { signal: drive.signal });
  }
}
