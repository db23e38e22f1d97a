import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { until } from '../../../src/apps/lab/until.ts';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { template } from '../../support/records.ts';
import type { Site } from './site.ts';
import { cpuSeconds, spread, timed } from './usage.ts';

const AGENTS = 500;
const ACTIONS = 10;
const ROUNDS = 4;

export async function commitRate({ cluster }: Site, report) {
  const pgbench = (...args) => promisify(execFile)(join(findPostgres(), 'pgbench'), [...args, cluster.url]);
  await pgbench('-i', '-q', '-s', '4');
  const rate = async (clients) =>
    Math.round(Number(/tps = ([\d.]+)/.exec((await pgbench('-N', '-T', '5', '-c', clients)).stdout)?.[1]));
  report('pgbench -N, commits per second', `${await rate('1')} with 1 client, ${await rate('8')} with 8`);
}

/** From before the request that creates a workflow to the first line of its action in the agent. */
export async function latency(site: Site, report) {
  let started = () => {};
  const names = await site.addMachines(AGENTS, () => ({ actions: [implement(noop, async () => void started())] }));
  const times = [];
  for (const name of names) {
    const start = new Promise<void>((resolve) => {
      started = resolve;
    });
    const created = site.createWorkflow('hello', name);
    times.push(await timed(() => Promise.race([start, created.then(() => start)])));
    await created;
    await sleep(10);
  }
  report('Workflow created to action started', spread(times), 'median 25 ms, p99 100 ms');
}

/** The time includes creating the workflows over REST, and ends when PostgreSQL has all of them as finished. */
export async function throughput(site: Site, report) {
  const actions = Array.from({ length: ACTIONS }, (_, index) => ({ name: `step ${index}`, uses: 'noop' }));
  await site.server.apply([template('steps', actions)]);
  let done = 0;
  const names = await site.addMachines(AGENTS, () => ({ actions: [implement(noop, async () => void done++)] }));
  const cpu = () => [...Object.values(site.pids).map(cpuSeconds)];
  const before = cpu();
  const ms = await timed(async () => {
    for (let round = 1; round <= ROUNDS; round++) {
      const waiting = [...names];
      const create = async () => {
        while (waiting.length > 0) await site.createWorkflow('steps', waiting.pop());
      };
      await Promise.all(Array.from({ length: 16 }, create));
      await until('the actions', 300, () => done === round * AGENTS * ACTIONS || undefined, 10);
      await until('the workflows', 300, async () => (await site.count('success')) === round * AGENTS || undefined, 10);
    }
  });
  const [server, postgres] = cpu().map((seconds, index) => (((seconds - before[index]) * 1000) / done).toFixed(2));
  report(
    `No-op actions per second, ${AGENTS} agents`,
    `${Math.round((done * 1000) / ms)} (CPU for each: server ${server} ms, PostgreSQL ${postgres} ms)`,
    '650',
  );
}
