import { readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

/** Nothing for a process that has just ended. */
function proc(pid: number, file: string) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

const withChildren = (pid: number) => [
  pid,
  ...proc(pid, `task/${pid}/children`).split(' ').filter(Boolean).map(Number),
];
const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

/** User and system time of a process and its children, living and dead. */
export function cpuSeconds(pid: number) {
  const ticks = (each) => sum(proc(each, 'stat').split(') ').at(-1).split(' ').slice(11, 15).map(Number));
  return sum(withChildren(pid).map(ticks)) / TICKS_PER_SECOND;
}

/** The proportional set size, which counts PostgreSQL's shared buffers once. */
export function memoryBytes(pid: number) {
  return sum(
    withChildren(pid).map((each) => 1024 * Number(/^Pss: +(\d+)/m.exec(proc(each, 'smaps_rollup'))?.[1] ?? 0)),
  );
}

export function percentile(values: number[], share: number) {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
}

export const spread = (ms: number[]) =>
  `median ${percentile(ms, 0.5).toFixed(1)} ms, p99 ${percentile(ms, 0.99).toFixed(1)} ms`;

export async function timed(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
