import { afterAll, beforeAll, expect, test } from 'vitest';
import { inRacks } from '../../features/jobs/support.ts';
import { ApiServer } from './api-server.ts';
import { Site } from './site.ts';
import { conditionOf, StandIn } from './stand-in.ts';

// One cluster's life, in order, in a pool that has no spare machine. The provider has only its own RBAC.

const site = new Site();
const servers: ApiServer[] = [];
let cluster: StandIn;

async function managementCluster() {
  const api = await ApiServer.start();
  servers.push(api);
  site.startProvider(await api.kubeconfig('provider', { token: await api.installProvider() }));
  return api;
}

beforeAll(async () => {
  await site.start({ quota: 8 });
  await site.add('control', inRacks('r1', 'r2', 'r3'));
  await site.add('worker', inRacks('r1', 'r1', 'r2', 'r3', 'r4'));
  await Promise.all([managementCluster(), managementCluster()]);
}, 600_000);

afterAll(async () => {
  await site.stop();
  await Promise.all(servers.map((each) => each.stop()));
});

async function add(name: string, version: string) {
  const isControlPlane = name.startsWith('control');
  const spec = {
    selector: { pool: isControlPlane ? 'control' : 'worker' },
    template: 'node',
    params: { image: 'k8s-{version}' },
  };
  await cluster.addMachine(name, { isControlPlane, version, spec });
  return cluster.provisionMachine(name);
}

const workers = (version: string, ...numbers: number[]) => numbers.map((number) => `worker-${version}-${number}`);

/** Each IngotMachine's name, with its machine's. */
async function pairs() {
  const own = await cluster.list('IngotMachine');
  const claims = await site.claims();
  expect(claims.map(({ status }) => status.members[0].providerId).sort()).toEqual(
    own.map(({ spec }) => spec.providerID).sort(),
  );
  return Object.fromEntries(own.map(({ metadata, status }) => [metadata.name, status?.hardware]));
}

test('three control-plane machines go into three racks, and three workers anywhere', async () => {
  const controlPlaneEndpoint = { host: '192.0.2.10', port: 6443 };
  cluster = await new StandIn(servers[0], 'prod').addCluster({ controlPlaneEndpoint, failureDomainLabel: 'rack' });
  const { status } = await cluster.provisionCluster();
  expect(status.failureDomains.map(({ name }) => name)).toEqual(['r1', 'r2', 'r3', 'r4']);

  for (const [index, rack] of ['r1', 'r2', 'r3'].entries()) {
    const own = await add(`control-a-${index}`, 'v1.33.0');
    const { metadata } = await site.server.ok('GET', `/hardware/control-${index}`);
    expect(own.spec.providerID).toBe(`ingot://${metadata.id}`);
    expect(own.status).toMatchObject({
      failureDomain: rack,
      addresses: [
        { type: 'Hostname', address: `control-${index}` },
        { type: 'InternalIP', address: site.machines.get(`control-${index}`).address },
      ],
    });
    expect(conditionOf(own)).toMatchObject({ status: 'True', observedGeneration: own.metadata.generation });
    const [seed] = site.seeds.get(`control-${index}`);
    expect(seed['user-data']).toBe(`#cloud-config\n# control-a-${index}\n`);
    expect(seed['meta-data']).toContain(`provider_id: ${own.spec.providerID}\n`);
  }
  await Promise.all(workers('a', 0, 1, 2).map((name) => add(name, 'v1.33.0')));
  expect(new Set(Object.values(await pairs())).size).toBe(6);
  await expect.poll(() => cluster.offeredDomains()).toEqual([]);
});

test('it scales to five workers, and a sixth says why it waits', async () => {
  await Promise.all(workers('a', 3, 4).map((name) => add(name, 'v1.33.0')));
  await cluster.addMachine('sixth', { spec: { template: 'node' } });
  await expect
    .poll(async () => conditionOf(await cluster.get('IngotMachine', 'sixth')))
    .toMatchObject({
      status: 'False',
      reason: 'WaitingForMachine',
      message: expect.stringContaining('holds 8 of its quota'),
    });
  expect(await servers[0].kubectl(['get', 'ingotmachines', '-n', 'prod'])).toMatch(
    /sixth +prod +False +WaitingForMachine +needs 1/,
  );
  await cluster.deleteMachine('sixth');
  expect(Object.keys(await pairs())).toHaveLength(8);
});

test('an upgrade replaces each machine with itself, erased', async () => {
  const before = Object.entries(await pairs());
  const replace = async (role: string) => {
    for (const [name, hardware] of before.filter(([name]) => name.startsWith(role))) {
      await cluster.startDeleting(name);
      const { failureDomain } = (await cluster.get('Machine', name)).spec;
      if (failureDomain) await expect.poll(() => cluster.offeredDomains()).toEqual([failureDomain]);
      await cluster.deleteMachine(name);
      expect((await add(name.replace('-a-', '-b-'), 'v1.34.3')).status.hardware).toBe(hardware);
      expect([site.wipesOf(hardware), site.seeds.get(hardware).length]).toEqual([1, 2]);
    }
  };
  await Promise.all([replace('control'), replace('worker')]);
  expect((await site.claims()).map(({ spec }) => spec.params.image)).toEqual(Array(8).fill('k8s-v1.34.3'));
});

test('after a move it has the same machines, and none was touched', async () => {
  const [source, before] = [cluster, await pairs()];
  cluster = await source.moveTo(servers[1]);
  expect(await source.everything()).toEqual([]);
  expect((await cluster.provisionCluster()).status.failureDomains).toHaveLength(4);
  await Promise.all(Object.keys(before).map((name) => cluster.provisionMachine(name)));
  expect(await pairs()).toEqual(before);
  for (const name of Object.values(before)) expect([site.wipesOf(name), site.seeds.get(name).length]).toEqual([1, 2]);
});

test('its deletion erases every machine, and leaves nothing on either side', async () => {
  await cluster.deleteCluster();
  expect(await cluster.everything()).toEqual([]);
  expect(await site.claims()).toEqual([]);
  await expect
    .poll(async () => [...(await site.phases('control')), ...(await site.phases('worker'))])
    .toEqual(Array(8).fill('available'));
  expect([...site.machines.keys()].map(site.wipesOf)).toEqual(Array(8).fill(2));
  expect(site.complaints).toEqual([]);
});
