import { setTimeout as sleep } from 'node:timers/promises';
import { hardware, template } from '../support/records.ts';
import { Site } from './engine/site.ts';
import { cpuSeconds, timed } from './engine/usage.ts';

const [AGENTS, PARALLEL] = [200, 10];
const steps = ['a', 'b', 'c'].map((name) => ({ name, uses: 'noop' }));

async function addIdleMachines({ server }: Site, count: number) {
  for (let start = 0; start < count; start += 1000) {
    const numbers = Array.from({ length: Math.min(1000, count - start) }, (_, at) => start + at);
    await server.apply(numbers.map((at) => hardware(`spare-${at}`)));
  }
  await server.sql('vacuum analyze');
}

/** What the rollout costs for each of its first machines. Only those have agents. */
async function measure(site: Site, name: string, machines: string[]) {
  const { server, pids } = site;
  const spec = { hardware: machines, template: 'steps', maxParallel: PARALLEL, paused: true };
  await server.ok('POST', '/rollouts', { metadata: { name }, spec });
  const usage = async () => {
    const [{ log }] = await server.sql("select pg_current_wal_lsn() - '0/0' as log");
    return { log: Number(log), cpu: cpuSeconds(pids.server) + cpuSeconds(pids.postgres) };
  };
  const done = await site.count('success');
  await server.ok('POST', `/rollouts/${name}/resume`);
  const before = await usage();
  const ms = await timed(async () => {
    const deadline = Date.now() + 180_000;
    while ((await site.count('success')) < done + AGENTS) {
      if (Date.now() > deadline) throw new Error(`${name} has not run its first ${AGENTS} machines`);
      await sleep(250);
    }
  });
  const after = await usage();
  await server.ok('POST', `/rollouts/${name}/cancel`);
  return { ms: ms / AGENTS, cpuMs: (1000 * (after.cpu - before.cpu)) / AGENTS, log: (after.log - before.log) / AGENTS };
}

/** `npm run bench -- rollout`: whether a machine costs more in a long rollout than in a short one. */
export function run() {
  return Site.use(async (site) => {
    await site.server.apply([template('steps', steps)]);
    const working = await site.addMachines(AGENTS);
    await addIdleMachines(site, 10_000 - AGENTS);
    const listOf = (count: number) => [...working, ...Array.from({ length: count - AGENTS }, (_, at) => `spare-${at}`)];
    await measure(site, 'warm-up', listOf(2 * AGENTS));
    for (const count of [1000, 10_000]) {
      const { ms, cpuMs, log } = await measure(site, `of-${count}`, listOf(count));
      const figures = `${ms.toFixed(0)} ms, ${cpuMs.toFixed(0)} ms of CPU, ${(log / 1024).toFixed(0)} KiB written to the WAL`;
      console.log(`${`each machine of a rollout of ${count}`.padEnd(48)}${figures}`);
    }
  });
}
