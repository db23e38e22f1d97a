import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { plain, record } from '../../features/jobs/support.ts';
import type { Launched } from '../../support/processes.ts';
import { seeded } from '../../support/random.ts';
import { ApiServer } from './api-server.ts';
import { Relay } from './relay.ts';
import { Site } from './site.ts';
import { conditionOf, StandIn } from './stand-in.ts';

const KILLS = 100;

const site = new Site();
const running: Launched[] = [];
let api: ApiServer;
let toKubernetes: Relay;
let toIngot: Relay;
let kubeconfig: string;

beforeAll(async () => {
  [api] = await Promise.all([ApiServer.start(), site.start()]);
  toKubernetes = await new Relay(api.url, readFileSync(api.file('ca.crt'))).listen();
  toIngot = await new Relay(site.server.url).listen();
  kubeconfig = await api.kubeconfig('provider', { token: await api.installProvider() }, toKubernetes.cluster);
}, 600_000);

function calm() {
  for (const relay of [toKubernetes, toIngot]) Object.assign(relay, { before() {}, lag() {} });
}

afterEach(async () => {
  calm();
  await Promise.all(running.splice(0).map((each) => each.kill('SIGKILL')));
  expect(site.complaints).toEqual([]);
});

afterAll(async () => {
  for (const relay of [toKubernetes, toIngot]) relay?.close();
  await Promise.all([site.stop(), api?.stop()]);
});

function startProvider(namespace: string) {
  running.push(site.startProvider(kubeconfig, { url: toIngot.url, args: ['--namespace', namespace] }));
  return running.at(-1);
}

async function newCluster(name: string, machines: number) {
  await site.add(name, plain(machines));
  const cluster = await new StandIn(api, name).addCluster({ controlPlaneEndpoint: { host: '192.0.2.10', port: 6443 } });
  const provider = startProvider(name);
  await cluster.provisionCluster();
  const add = (machine: string) =>
    cluster.addMachine(machine, { spec: { selector: { pool: name }, template: 'node' } });
  return { cluster, provider, add };
}

/** Holds the next such request back. `arrived` resolves when it is there, and `release` lets it go on. */
function hold(relay: Relay, request: string) {
  let [arrive, release] = [() => {}, () => {}];
  const arrived = new Promise<void>((resolve) => (arrive = resolve));
  const released = new Promise<void>((resolve) => (release = resolve));
  relay.before = (method, path) => {
    if (!`${method} ${path}`.startsWith(request)) return undefined;
    relay.before = () => {};
    arrive();
    return released;
  };
  return { arrived, release };
}

/** From Ingot's own history: by the claim's name, how many machines it has ever had. */
async function machinesByClaim(prefix: string): Promise<[string, number][]> {
  const { items } = await site.project.ok('GET', '/usage?by=claim');
  return items.flatMap(({ claim, machines }) => (claim.includes(prefix) ? [[claim, machines]] : []));
}

test(`killed at ${KILLS} random points, it leaks no machine and claims none twice`, { timeout: 900_000 }, async () => {
  const seed = process.env.SEED ?? Date.now();
  const random = seeded(seed);
  const { cluster, provider: first, add } = await newCluster('kills', 16);
  await first.kill('SIGKILL');
  const live: string[] = [];
  const deletions: string[] = [];
  const late: Promise<void>[] = [];
  const points = new Map<string, number>();
  toKubernetes.lag = () => random.chance(0.1) && sleep(random.between(0, 200));

  for (let round = 0; round < KILLS; round++) {
    live.push(`kills-m${round}`);
    await add(live.at(-1));
    if (live.length > 3 && (live.length > 10 || random.chance(0.8))) {
      const [name] = live.splice(random.chance(0.5) ? -2 : live.indexOf(random.pick(live.slice(0, -1))), 1);
      await cluster.delete('IngotMachine', name);
      deletions.push(name);
    }
    let writesLeft = Math.ceil(random.between(0, 9));
    const provider = startProvider('kills');
    const fate = random.pick(['dropped', 'sent', 'late']);
    // If it runs out of work before that write, it dies idle.
    let idle: NodeJS.Timeout;
    const before = async (method: string, path: string) => {
      if (method === 'GET' || /leases|selfsubject|survey/.test(path)) return undefined;
      clearTimeout(idle);
      idle = setTimeout(() => provider.kill('SIGKILL'), 1000);
      if (--writesLeft !== 0) return undefined;
      const point = `${method} ${/claims|apply|status$|ingotmachines/g[Symbol.match](path).at(-1)}`;
      points.set(point, (points.get(point) ?? 0) + 1);
      await provider.kill('SIGKILL');
      if (fate === 'late') await late[late.push(sleep(random.between(0, 3000))) - 1];
      return fate === 'dropped' ? 'drop' : undefined;
    };
    for (const relay of [toKubernetes, toIngot]) relay.before = before;
    await provider.exited;
    clearTimeout(idle);
  }

  calm();
  startProvider('kills');
  await Promise.all([...late, ...deletions.map((name) => cluster.deleteMachine(name))]);
  const own = await Promise.all(live.map((name) => cluster.provisionMachine(name)));
  const ids = own.map(({ spec }) => spec.providerID).sort();
  expect(new Set(ids).size).toBe(live.length);
  const claimed = async () => (await site.claims('kills')).map(({ status }) => status.members[0]?.providerId).sort();
  await expect.poll(claimed).toEqual(ids);
  const history = await machinesByClaim('kills-m');
  expect(history.filter(([, machines]) => machines !== 1)).toEqual([]);
  expect(new Set(history.map(([claim]) => claim.replace(/-\w+$/, ''))).size).toBe(history.length);
  console.log(`With SEED=${seed}, ${history.length} claims had a machine. Killed at:`, points);
  expect([...points.keys()]).toEqual(
    expect.arrayContaining(['POST claims', 'POST apply', 'DELETE claims', 'PATCH ingotmachines']),
  );

  await cluster.deleteCluster();
  await expect.poll(() => site.claims('kills')).toEqual([]);
  await expect.poll(() => site.phases('kills')).toEqual(Array(16).fill('available'));
});

test.each(['POST /api/v1/claims', 'POST /api/v1/apply'])(
  '%s from a dead provider, after the deletion, takes no machine',
  async (request) => {
    const name = `late-${request.split('/').at(-1)}`;
    const { cluster, provider, add } = await newCluster(name, 1);
    const held = hold(toIngot, request);
    await add(name);
    await held.arrived;
    await provider.kill('SIGKILL');
    startProvider(name);
    await cluster.delete('IngotMachine', name);
    await cluster.deleteMachine(name);

    const sent = async () => (await site.server.ok('GET', '/audit?limit=1000')).items.length;
    const before = await sent();
    held.release();
    await expect.poll(sent).toBeGreaterThan(before);
    await expect.poll(() => site.claims(name)).toEqual([]);
    expect(await machinesByClaim(name)).toEqual([]);
  },
);

test('with a cache that has not seen a pause, it erases nothing that is being moved', async () => {
  const { cluster, add } = await newCluster('lag', 1);
  await add('a');
  await cluster.provisionMachine('a');
  // Only the watch of Clusters lags.
  const thaw = toKubernetes.freeze('/clusters');
  await cluster.pause(true);
  const asked = hold(toKubernetes, 'GET /apis/cluster.x-k8s.io/v1beta2/namespaces/lag/clusters/lag');
  await cluster.delete('IngotMachine', 'a');
  await asked.arrived;
  asked.release();
  thaw();
  await expect.poll(async () => conditionOf(await cluster.get('IngotMachine', 'a'), 'Paused').status).toBe('True');
  expect(await site.phases('lag')).toEqual(['in-use']);
});

test('while Ingot is down, running machines stay ready, and the rest wait and say so', async () => {
  const { cluster, add } = await newCluster('down', 3);
  for (const name of ['kept', 'deleted']) {
    await add(name);
    await cluster.provisionMachine(name);
  }
  await site.server.process.kill('SIGKILL');
  await cluster.patch('IngotMachine', 'kept', { metadata: { labels: { touched: 'yes' } } });
  await cluster.delete('IngotMachine', 'deleted');
  await add('new');
  const reasonOf = async (name: string) => conditionOf(await cluster.get('IngotMachine', name))?.reason;
  await expect
    .poll(() => Promise.all(['kept', 'deleted', 'new'].map(reasonOf)))
    .toEqual(['Ready', 'IngotUnavailable', 'IngotUnavailable']);
  const synced = async () => conditionOf(await cluster.get('IngotMachine', 'kept'), 'Synced');
  await expect.poll(synced).toMatchObject({ status: 'False', reason: 'IngotUnavailable' });

  await site.server.restart();
  await cluster.provisionMachine('new');
  await cluster.deleteMachine('deleted');
  expect(await site.claims('down')).toHaveLength(2);
  await expect.poll(synced).toMatchObject({ status: 'True' });
});

test('of two providers one leads, the other takes over when it hangs, and both outlive the API server', async () => {
  const { cluster, provider: first, add } = await newCluster('two', 2);
  const second = startProvider('two');
  const said = (provider: Launched, text: string) => expect.poll(() => provider.printed.stderr).toContain(text);
  await said(second, `_${first.child.pid}_`);
  expect(second.printed.stderr).not.toContain('"leading"');

  first.child.kill('SIGSTOP');
  await said(second, '"leading"');
  first.child.kill('SIGCONT');
  await said(first, 'no longer leading');
  await add('a');
  await cluster.provisionMachine('a');

  await api.restart();
  await add('b');
  await cluster.provisionMachine('b');
  expect((await Promise.all([first.kill(), second.kill()])).map(({ code }) => code)).toEqual([0, 0]);
  // An API server that is starting refuses everyone, until it has read its RBAC.
  for (const each of [first, second]) site.forget(each);
});

test("it renews a project's claims, also while their cluster is paused", async () => {
  const { cluster, add } = await newCluster('capped', 1);
  await site.server.apply([record('Project', 'k8s', { maxClaimDuration: '12s' })]);
  await add('a');
  await cluster.provisionMachine('a');
  await cluster.pause(true);
  const expiryOf = async () => Date.parse((await site.claims('capped'))[0].status.expiry.renewedAt);
  const pausedAt = Date.now();
  await expect.poll(expiryOf).toBeGreaterThan(pausedAt + 1000);
  expect(await site.phases('capped')).toEqual(['in-use']);
});
