import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../../src/apps/lab/until.ts';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { template } from '../../support/records.ts';
import { AGENTS, HEARTBEAT_MS } from './crowd.ts';
import { lightDialer } from './light-client.ts';
import { openProbe } from './probe.ts';
import type { Site } from './site.ts';
import { cpuSeconds, percentile } from './usage.ts';

const BUSY = Math.ceil(AGENTS / 50);

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

function ownCpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

/** Kills the server and starts it again. `welcomed` gets the time at which each agent is back. */
async function killAndWait(site: Site, welcomed: Map<string, number>, busy: string[], report) {
  const { server } = site;
  const probe = await openProbe(`${server.url}/api/v1/hardware/node-0`, server.token);
  try {
    const before = { postgres: cpuSeconds(site.pids.postgres), agents: ownCpuSeconds() };
    const killedAt = performance.now();
    welcomed.clear();
    await server.process.kill('SIGKILL');
    await server.restart();
    const listensAfter = performance.now() - killedAt;
    probe.start();
    await until('the agents to come back', 300, () => welcomed.size === AGENTS || undefined, 100);
    const each = (cpu) => `${((cpu * 1000) / AGENTS).toFixed(2)} ms`;
    const cpu = [
      `server ${each(cpuSeconds(site.pids.server))}`,
      `PostgreSQL ${each(cpuSeconds(site.pids.postgres) - before.postgres)}`,
      `the agent ${each(ownCpuSeconds() - before.agents)}`,
    ];
    const { ms, failed } = await probe.stop();

    const lastOf = (names: string[]) => seconds(Math.max(...names.map((name) => welcomed.get(name))) - killedAt);
    const [median, p95, worst] = [0.5, 0.95, 1].map((share) => `${percentile(ms, share).toFixed(0)} ms`);
    report(`All ${AGENTS} back after kill -9`, lastOf([...welcomed.keys()]), '30 s');
    report('  the server listens after', seconds(listensAfter));
    report(`  the ${BUSY} that run an action are back`, lastOf(busy));
    report(
      '  the API meanwhile',
      `median ${median}, p95 ${p95}, worst ${worst}; ${failed} of ${ms.length} requests failed`,
      'p95 250 ms',
    );
    report('  CPU for each agent', cpu.join(', '));
  } finally {
    probe.close();
  }
}

/** The time counts from the kill, so it includes the start of the server. */
export async function restart(site: Site, report, dialer = lightDialer) {
  const welcomed = new Map<string, number>();
  let release = () => {};
  const released = new Promise<undefined>((resolve) => {
    release = () => resolve(undefined);
  });
  const actions = [implement(noop, () => released)];
  const names = await site.addMachines(AGENTS, (name) => ({
    actions,
    dialer,
    onWelcome: () => welcomed.set(name, performance.now()),
  }));
  // With its next heartbeat, each agent learns how large the site has become.
  const settled = sleep(HEARTBEAT_MS);
  try {
    const busy = names.slice(0, BUSY);
    await site.server.apply([template('held', [{ name: 'hold', uses: 'noop', timeout: '1h' }])]);
    for (const name of busy) await site.createWorkflow('held', name);
    await until('the workflows to start', 60, async () => (await site.count('running')) === BUSY || undefined);
    await settled;
    await killAndWait(site, welcomed, busy, report);
  } finally {
    release();
  }
  await until('the workflows to end', 120, async () => (await site.count('running')) === 0 || undefined, 500);
  report('  workflows that ran through it', `${await site.count('success')} of ${BUSY} succeeded`, 'all');
}
