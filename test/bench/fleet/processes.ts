import { readFileSync } from 'node:fs';

const TICKS_PER_SECOND = 100;

/** Gives `otherwise` if the process or file has just gone. */
export function unlessGone<T>(read: () => T, otherwise: T): T {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes(error.code)) return otherwise;
    throw error;
  }
}

export const proc = (pid: number, file: string) => unlessGone(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'), '');

export const childrenOf = (pid: number) => (proc(pid, `task/${pid}/children`).match(/\d+/g) ?? []).map(Number);

/** A process and all below it. */
export const family = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(family)];

/** User and system time of a process and all below it, living and dead. */
export function familyCpuSeconds(pid: number) {
  const ticks = family(pid).flatMap((each) => proc(each, 'stat').split(') ').at(-1).split(' ').slice(11, 15));
  return ticks.reduce((sum, each) => sum + Number(each), 0) / TICKS_PER_SECOND;
}
