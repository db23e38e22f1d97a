import { setTimeout as sleep } from 'node:timers/promises';
import type { Site } from './site.ts';
import { cpuSeconds, memoryBytes } from './usage.ts';

export const AGENTS = Number(process.env.INGOT_BENCH_AGENTS ?? 10_000);
export const HEARTBEAT_MS = 30_000;
const IDLE_MS = 2 * HEARTBEAT_MS;

/** What agents cost while they have nothing to do. */
export async function crowd(site: Site, report) {
  await site.addMachines(AGENTS);
  const pids = Object.values(site.pids);
  const before = pids.map(cpuSeconds);
  await sleep(IDLE_MS);
  const shares = pids.map((pid, index) => ((cpuSeconds(pid) - before[index]) * 100_000) / IDLE_MS);
  const megabytes = pids.map((pid) => memoryBytes(pid) / 1e6);
  const parts = ([server, postgres], digits, unit) =>
    `${(server + postgres).toFixed(digits)}${unit} (server ${server.toFixed(digits)}, PostgreSQL ${postgres.toFixed(digits)})`;
  report(`${AGENTS} idle agents, CPU`, parts(shares, 1, '% of a core'), '15%');
  report(`${AGENTS} idle agents, memory`, parts(megabytes, 0, ' MB'), '1,500 MB');
}
