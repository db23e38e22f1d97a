import { createCipheriv, randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { cpus } from 'node:os';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import type { Host } from './lan.ts';
import { familyCpuSeconds } from './processes.ts';

/** One install of one image on some machines. */
export interface Trial {
  machines: number;
  mbit: number;
  imageMiB: number;
  tmpfsMiB: number;
}

export interface Outcome {
  /** Until the last machine had the image. */
  seconds: number;
  /** What the server's link sent, in images. */
  copies: number;
  /** What the mean machine's link received, in images. Above 1 is overhead and waste. */
  received: number;
  /** The share of all cores that was in use, and the share that the benchmark's processes took. */
  busy: number;
  ours: number;
  equalDisks: number;
  /** The largest of any one agent, in bytes. */
  memory?: { resident: number; own: number; tmpfs: number };
  /** Of the server and its PostgreSQL. */
  serverCpuSeconds?: number;
  /** The fewest bytes that any machine got from the server: what no peer can give it. */
  leastFromServer?: number;
  note?: string;
}

/** How long the image takes to pass one link. */
export const wireSeconds = ({ imageMiB, mbit }: Trial) => (imageMiB * MiB * 8) / (mbit * 1e6);

/** Well beyond what a server needs to send every copy itself. */
export const deadlineSeconds = (trial: Trial) => 120 + 2 * trial.machines * wireSeconds(trial);

/** Noise, which does not compress. Each trial has its own, so that none profits from a cache that another filled. */
export async function writeImage(file: string, { imageMiB }: Trial) {
  const noise = createCipheriv('aes-128-ctr', randomBytes(16), randomBytes(16));
  const zeros = Buffer.alloc(MiB);
  function* blocks() {
    // A first sector of noise could look like a partition table, or like another format.
    yield noise.update(zeros).fill(0, 0, 512);
    for (let at = 1; at < imageMiB; at++) yield noise.update(zeros);
  }
  await writeFile(file, blocks());
}

const idleSeconds = () => cpus().reduce((sum, { times }) => sum + times.idle, 0) / 1000;

/** Starts to count traffic and the cores' time. The result reads them. */
export function meter(server: Host, { imageMiB }: Trial) {
  const [start, idle, used] = [performance.now(), idleSeconds(), familyCpuSeconds(process.pid)];
  const { sent } = server.counters();
  return (hosts: Host[]) => {
    const coreSeconds = (cpus().length * (performance.now() - start)) / 1000;
    return {
      copies: (server.counters().sent - sent) / (imageMiB * MiB),
      received: hosts.reduce((sum, host) => sum + host.counters().received, 0) / hosts.length / (imageMiB * MiB),
      busy: 1 - (idleSeconds() - idle) / coreSeconds,
      ours: (familyCpuSeconds(process.pid) - used) / coreSeconds,
    };
  };
}
