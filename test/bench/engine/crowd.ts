import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../../src/apps/lab/until.ts';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { template } from '../../support/records.ts';
import type { Site } from './site.ts';
import { cpuSeconds, memoryBytes, spread, timed } from './usage.ts';

const AGENTS = 10_000;
const BUSY = 200;
/** Two heartbeats of every agent. */
const IDLE_MS = 60_000;

async function idle(site: Site, report) {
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

export async function crowd(site: Site, report) {
  const { server } = site;
  const connected = new Set();
  let release = () => {};
  const released = new Promise<undefined>((resolve) => {
    release = () => resolve(undefined);
  });
  const held = [implement(noop, () => released)];
  const names = await site.addMachines(AGENTS, (name) => ({ actions: held, onWelcome: () => connected.add(name) }));
  try {
    await idle(site, report);

    await server.apply([template('held', [{ name: 'hold', uses: 'noop', timeout: '1h' }])]);
    for (const name of names.slice(0, BUSY)) await site.createWorkflow('held', name);
    await until('the workflows to start', 60, async () => (await site.count('running')) === BUSY || undefined);
    const answers = [];
    const ms = await timed(async () => {
      await server.process.kill('SIGKILL');
      connected.clear();
      await server.restart();
      await until(
        'the agents to come back',
        600,
        async () => {
          answers.push(await timed(() => server.ok('GET', '/hardware/node-0')));
          return connected.size === AGENTS || undefined;
        },
        200,
      );
    });
    report(`All ${AGENTS} back after kill -9`, `${(ms / 1000).toFixed(0)} s`, '120 s');
    report('  the API meanwhile', `${spread(answers)}, slowest ${Math.max(...answers).toFixed(0)} ms`, 'answers');
  } finally {
    release();
  }
  await until('the workflows to end', 120, async () => (await site.count('running')) === 0 || undefined, 500);
  report('  workflows that ran through it', `${await site.count('success')} of ${BUSY} succeeded`, 'all');
}
