import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { MASK } from '../../../src/contract/schema/record.ts';
import { inRacks, plain, record } from '../../features/jobs/support.ts';
import { inventory } from '../../features/lifecycle/support.ts';
import { memberOf } from '../../features/projects/support.ts';
import { certificate, talosConfig } from '../../support/other-systems.ts';
import { INGOT, launch } from '../../support/processes.ts';
import { mergeStatuses } from '../../support/statuses.ts';
import { ApiServer } from './api-server.ts';
import { GiB, Site } from './site.ts';
import { conditionOf, type MachineOptions, StandIn } from './stand-in.ts';

const CLAIM = 'ingot.infrastructure.cluster.x-k8s.io/claim';
const given = { controlPlaneEndpoint: { host: '192.0.2.10', port: 6443 } };

const site = new Site();
let api: ApiServer;
let kubeconfig: string;

const PLANES = {
  NewPlane: 'controlplane.cluster.x-k8s.io/v1beta2',
  /** As Talos's: its group's preferred version is another provider's. */
  OldPlane: 'controlplane.cluster.x-k8s.io/v1alpha3',
  ForeignPlane: 'planes.example.com/v1',
};

beforeAll(async () => {
  [api] = await Promise.all([ApiServer.start(), site.start()]);
  await api.addKinds(PLANES);
  kubeconfig = await api.kubeconfig('provider', { token: await api.installProvider() });
  site.startProvider(kubeconfig);
}, 600_000);

afterAll(async () => {
  await Promise.all([site.stop(), api?.stop()]);
  expect(site.complaints.filter((line) => !line.includes('foreignplanes'))).toEqual([]);
});

/** A cluster and a pool of machines, both with this name. */
class Case extends StandIn {
  static async start(name: string, labels: object[], spec: object = given) {
    await site.add(name, labels);
    const cluster = await new Case(api, name).addCluster(spec);
    await cluster.provisionCluster();
    return cluster;
  }

  static withReferenceTo(kind: string, name: string, spec: object) {
    const controlPlaneRef = { apiGroup: PLANES[kind].split('/')[0], kind, name };
    return new Case(api, name).addCluster(spec, { clusterSpec: { controlPlaneRef } });
  }

  async addControlPlane(kind: string) {
    const { name } = this;
    await this.create('IngotMachineTemplate', name, { spec: { template: { spec: { selector: { pool: name } } } } });
    const infrastructureRef = { kind: 'IngotMachineTemplate', name };
    const spec =
      kind === 'OldPlane'
        ? { infrastructureTemplate: infrastructureRef }
        : { machineTemplate: { spec: { infrastructureRef } } };
    const plane = { apiVersion: PLANES[kind], kind, metadata: { name }, spec };
    await api.request('POST', `/apis/${plane.apiVersion}/namespaces/${name}/${kind.toLowerCase()}s`, plane);
    return this;
  }

  add(name: string, { spec, ...options }: MachineOptions = {}) {
    return this.addMachine(name, { ...options, spec: { selector: { pool: this.name }, template: 'node', ...spec } });
  }

  async install(name: string, options?: MachineOptions) {
    await this.add(name, options);
    return this.provisionMachine(name);
  }

  says(name: string, reason: string, message = '', kind = 'IngotMachine') {
    return expect
      .poll(async () => conditionOf(await this.get(kind, name)))
      .toMatchObject({ reason, message: expect.stringContaining(message) });
  }
}

describe('the order of the contract', () => {
  test('it waits for an owner, the cluster and bootstrap data, and claims nothing until then', async () => {
    await site.add('order', plain(1));
    const cluster = await new Case(api, 'order').addCluster(given);
    await cluster.create('IngotMachine', 'orphan', { spec: {} });
    await cluster.says('orphan', 'WaitingForOwner');
    expect((await cluster.get('IngotMachine', 'orphan')).metadata.finalizers).toBeUndefined();

    await cluster.add('a', { bootstrap: null });
    await cluster.says('a', 'WaitingForCluster');
    expect((await cluster.get('IngotMachine', 'a')).metadata.finalizers).toHaveLength(1);
    await cluster.provisionCluster();
    await cluster.says('a', 'WaitingForBootstrapData');
    expect(await site.claims('order')).toEqual([]);
    await cluster.patch('Machine', 'a', { spec: { bootstrap: { dataSecretName: 'late' } } });
    await cluster.says('a', 'WaitingForBootstrapData', 'there is no Secret late');
    expect(await site.phases('order')).toEqual(['available']);

    await cluster.addSecret('late', { value: '#cloud-config\n' });
    await cluster.provisionMachine('a');
    await expect(cluster.patch('IngotMachine', 'a', { spec: { providerID: 'other' } })).rejects.toThrow(
      'cannot change',
    );
  });

  test('while paused it neither claims nor releases', async () => {
    const cluster = await Case.start('paused', plain(3));
    await cluster.install('old');
    await cluster.install('marked');
    await cluster.patch('IngotMachine', 'marked', { metadata: { annotations: { 'cluster.x-k8s.io/paused': '' } } });
    await cluster.pause(true);
    await cluster.add('new');
    for (const name of ['old', 'marked']) await cluster.delete('IngotMachine', name);
    const isPaused = async (kind: string, name: string) => {
      const object = await cluster.get(kind, name);
      const { status, observedGeneration } = conditionOf(object, 'Paused') ?? {};
      return status === 'True' && observedGeneration === object.metadata.generation;
    };
    for (const name of ['old', 'marked', 'new']) await expect.poll(() => isPaused('IngotMachine', name)).toBe(true);
    await expect.poll(() => isPaused('IngotCluster', 'paused')).toBe(true);
    expect(await site.phases('paused')).toEqual(['in-use', 'in-use', 'available']);

    await cluster.pause(false);
    await cluster.provisionMachine('new');
    await expect.poll(() => cluster.get('IngotMachine', 'old')).toBeUndefined();
    expect(await isPaused('IngotMachine', 'marked')).toBe(true);
    expect(site.wipesOf('paused-1')).toBe(0);
  });

  test('one that waits for a machine takes none while it is paused', async () => {
    const cluster = await Case.start('held', []);
    await cluster.add('a');
    await cluster.says('a', 'WaitingForMachine');
    await cluster.pause(true);
    await expect.poll(() => site.claims('held')).toMatchObject([{ spec: { paused: true } }]);
    await site.add('held', plain(1));
    await cluster.pause(false);
    expect((await cluster.provisionMachine('a')).status.hardware).toBe('held-0');
  });

  test('it leaves an IngotCluster to whoever manages it, and still installs its machines', async () => {
    await site.add('managed', plain(1));
    const metadata = { annotations: { 'cluster.x-k8s.io/managed-by': 'terraform' } };
    const cluster = await new Case(api, 'managed').addCluster({}, { metadata });
    const before = await cluster.get('IngotCluster');
    await cluster.setStatus('Cluster', 'managed', { initialization: { infrastructureProvisioned: true } });
    await cluster.install('a');
    expect(await cluster.get('IngotCluster')).toEqual(before);
  });
});

describe('bootstrap data', () => {
  let cluster: Case;
  beforeAll(async () => {
    cluster = await Case.start('formats', plain(3));
  });

  async function seedOf(name: string, options: MachineOptions) {
    const spec = { template: undefined, params: { image: 'http://127.0.0.1:9/never-fetched.raw' } };
    await cluster.add(name, { ...options, spec });
    await cluster.says(name, 'Installing');
    const { hardware } = (await cluster.get('IngotMachine', name)).status;
    await expect.poll(() => site.seeds.get(hardware)).toBeDefined();
    return site.seeds.get(hardware)[0];
  }

  test('cloud-config arrives byte for byte, with the stock template', async () => {
    const value =
      '## template: jinja\n#cloud-config\r\n\nruncmd:\n- "echo {{ ds.meta_data.provider_id }} $é \t"  \n\n\n';
    expect((await seedOf('cloud', { bootstrap: { value, format: 'cloud-config' } }))['user-data']).toBe(value);
  });

  test('so does Ignition', async () => {
    const value = '{ "ignition":{"version":"2.3.0"},\n "passwd": {"users":[{"name":"core"}]} }';
    const seed = await seedOf('ignition', { bootstrap: { value, format: 'ignition' } });
    expect(JSON.stringify(seed)).toContain(Buffer.from(value).toString('base64'));
  });

  test('and Talos, whose Secret names no format', async () => {
    const links = 'network: { interfaces: [{ interface: eth0, dhcp: true }] }';
    const value = talosConfig(certificate('/O=talos')).replace('network: {}', links);
    expect(Object.values(await seedOf('talos', { bootstrap: { value }, configKind: 'TalosConfig' }))).toContain(value);
  });

  test.each([
    [
      'wrong-template',
      { bootstrap: { value: '{}', format: 'ignition' } },
      'the bootstrap data is ignition, and the template node installs cloud-config',
    ],
    ['compressed', { bootstrap: { value: gzipSync('#cloud-config\n') } }, 'holds no text'],
    ['no-template', { spec: { template: 'nod' } }, '"nod"'],
    [
      'bad-parameter',
      { spec: { params: { imgae: 'x' } } },
      'spec.params.imgae: the template has no parameter "imgae". Did you mean "image"?',
    ],
    ['bad-selector', { spec: { selector: 'rack=(', prefer: [{ selector: 7 }] } }, 'spec.prefer[0].selector'],
    ['no-domains', { failureDomain: 'r1' }, 'has no spec.failureDomainLabel'],
  ])('%s is refused with the reason, and takes no machine', async (name, options, message) => {
    await cluster.add(name, options);
    await cluster.says(name, 'Refused', message);
    const own = async () => (await site.claims('formats')).filter(({ metadata }) => metadata.name.startsWith(name));
    expect(await own()).toMatchObject([{ spec: { paused: true }, status: { members: [] } }]);
    await cluster.deleteMachine(name);
    expect(await own()).toEqual([]);
  });
});

describe('placement', () => {
  test('a selector, a failure domain and a placement group all hold', async () => {
    const labels = [
      { rack: 'r1', feed: 'a' },
      { rack: 'r2', feed: 'a' },
      { rack: 'r2', feed: 'a' },
      { rack: 'r2', feed: 'b' },
    ];
    const cluster = await Case.start('placed', labels, { ...given, failureDomainLabel: 'rack' });
    await site.project.apply([record('PlacementGroup', 'feeds', { policy: 'anti-affinity', topologyKey: 'feed' })]);
    const options = { failureDomain: 'r2', spec: { selector: 'pool=placed,!gpu', placementGroup: 'feeds' } };
    expect((await cluster.install('a', options)).status.hardware).toBe('placed-1');
    expect((await cluster.install('b', options)).status.hardware).toBe('placed-3');
    await cluster.add('c', options);
    await cluster.says('c', 'WaitingForMachine', 'needs 1 machine: 3 match, 1 is free, in only 1 feed');
  });

  test('a control plane is offered only racks that it can get a machine in, from the start and in an upgrade', async () => {
    await site.add('uneven', inRacks('u1', 'u1', 'u2'));
    await site.add('uneven-workers', inRacks('u0'));
    const cluster = await Case.withReferenceTo('NewPlane', 'uneven', { ...given, failureDomainLabel: 'rack' });
    await cluster.says('uneven', 'WaitingForControlPlane', '', 'IngotCluster');
    await cluster.addControlPlane('NewPlane');
    expect(await cluster.offeredDomains()).toEqual(['u1', 'u2']);
    const install = async (name: string, offered: string[], version: string) => {
      await expect.poll(() => cluster.offeredDomains()).toEqual(offered);
      return (await cluster.install(name, { isControlPlane: true, version })).status.failureDomain;
    };
    expect(await install('a', ['u1', 'u2'], 'v1.33.0')).toBe('u1');
    expect(await install('b', ['u1', 'u2'], 'v1.33.0')).toBe('u2');
    expect(await install('c', ['u1'], 'v1.33.0')).toBe('u1');
    for (const [name, rack] of Object.entries({ a: 'u1', c: 'u1', b: 'u2' })) {
      await cluster.deleteMachine(name);
      expect(await install(`new-${name}`, [rack], 'v1.34.3')).toBe(rack);
    }
    await cluster.add('pinned', { isControlPlane: true, failureDomain: 'u2' });
    await cluster.says('pinned', 'WaitingForMachine', 'If the failure domain u2 will have no free machine, delete');
  });

  test('a template tells the autoscaler what its smallest machine has', async () => {
    const cluster = await Case.start('sized', plain(2));
    const sized = (cpuThreads: number, memory: number) => ({ inventory: inventory({ cpuThreads, memory }) });
    await mergeStatuses(site.server, { 'sized-0': sized(64, 128 * GiB), 'sized-1': sized(32, 256 * GiB) });
    await cluster.create('IngotMachineTemplate', 'all', {
      spec: { template: { spec: { selector: { pool: 'sized' } } } },
    });
    await expect
      .poll(async () => (await cluster.get('IngotMachineTemplate', 'all')).status)
      .toEqual({
        capacity: { cpu: '32', memory: '131072Mi' },
        nodeInfo: { architecture: 'amd64', operatingSystem: 'linux' },
      });
  });
});

describe('failures', () => {
  test("a failed install gives Ingot's reason, and its replacement takes another machine", async () => {
    const cluster = await Case.start('failing', plain(2));
    site.broken.set('failing-0', 'the disk is on fire');
    await cluster.add('a');
    await cluster.says('a', 'InstallFailed', 'the disk is on fire');
    const { spec, status } = await cluster.get('IngotMachine', 'a');
    expect([spec.providerID, status.initialization]).toEqual([expect.stringMatching(/^ingot:/), undefined]);
    await cluster.deleteMachine('a');
    await expect.poll(() => site.phases('failing')).toEqual(['available', 'available']);
    expect((await cluster.install('b')).status.hardware).toBe('failing-1');
  });

  test('a failure that quotes the bootstrap data is masked, and its claim can be retried', async () => {
    const cluster = await Case.start('quoting', plain(1));
    site.broken.set('quoting-0', 'kubeadm exited with code 1: bad token abcdef.0123456789abcdef');
    await cluster.add('a', { bootstrap: { value: '#cloud-config\n# abcdef.0123456789abcdef\n' } });
    await cluster.says('a', 'InstallFailed', `exited with code 1: ${MASK}. Read "ingot workflow logs`);
    const retry = async () => {
      const { message } = conditionOf(await cluster.get('IngotMachine', 'a'));
      await site.project.ok('POST', `/claims/${/ingot claim retry (\S+)$/.exec(message)[1]}/retry`);
    };
    site.broken.set('quoting-0', 'kubeadm exited with code 1: no space left');
    await retry();
    await cluster.says('a', 'InstallFailed', 'exited with code 1: no space left');
    site.broken.delete('quoting-0');
    await retry();
    await cluster.provisionMachine('a');
  });

  test('remediation waits for another machine, and offers no rack that has only the failed one', async () => {
    const cluster = await Case.start('sick', inRacks('s1'), { ...given, failureDomainLabel: 'rack' });
    await cluster.install('a', { isControlPlane: true, failureDomain: 's1' });
    await cluster.markUnhealthy('a');
    await cluster.deleteMachine('a');
    await expect.poll(() => site.phases('sick')).toEqual(['available']);
    await expect
      .poll(async () => (await cluster.get('IngotCluster')).status.failureDomains)
      .toContainEqual({ name: 's1', controlPlane: false });
    await cluster.add('b');
    await cluster.says('b', 'WaitingForMachine', '1 is free, 1 is excluded');

    const annotations = { 'ingot.infrastructure.cluster.x-k8s.io/failed-machines': null };
    await cluster.patch('IngotCluster', 'sick', { metadata: { annotations } });
    expect((await cluster.provisionMachine('b')).status.hardware).toBe('sick-0');
  });

  test.each(['Ready', 'InstallFailed'])(
    'when its Hardware goes while it is %s, it takes no other, and its deletion ends',
    async (reason) => {
      const pool = `gone-${reason.toLowerCase()}`;
      const cluster = await Case.start(pool, plain(2));
      if (reason !== 'Ready') site.broken.set(`${pool}-0`, 'the disk is on fire');
      await cluster.add('a');
      await cluster.says('a', reason);
      await site.server.ok('DELETE', `/hardware/${pool}-0?force=true&confirm=true`);
      await cluster.says('a', 'MachineLost');
      await cluster.deleteMachine('a');
      expect([await site.claims(pool), await site.phases(pool), site.wipesOf(`${pool}-1`)]).toEqual([
        [],
        ['available'],
        0,
      ]);
    },
  );

  test('when its claim is gone it makes no other', async () => {
    const cluster = await Case.start('released', plain(2));
    await cluster.install('a');
    await site.project.ok('DELETE', `/claims/${(await site.claims('released'))[0].metadata.id}?confirm=true`);
    await cluster.says('a', 'MachineLost', 'it was released or deleted in Ingot');
    expect(await site.claims('released')).toEqual([]);
    await cluster.deleteMachine('a');
  });

  test("a copy of an IngotMachine neither shares nor erases the original's machine", async () => {
    const cluster = await Case.start('copied', plain(2));
    const { metadata } = await cluster.install('a');
    await cluster.add('copy', { bootstrap: null });
    await cluster.says('copy', 'WaitingForBootstrapData');
    await cluster.patch('IngotMachine', 'copy', { metadata: { annotations: metadata.annotations } });
    await cluster.says('copy', 'ClaimConflict', metadata.annotations[CLAIM]);
    await cluster.deleteMachine('copy');
    expect(await site.claims('copied')).toMatchObject([{ status: { state: 'ready' } }]);
  });

  test('a claim in another project holds the deletion up, and is not taken for gone', async () => {
    const cluster = await Case.start('elsewhere', []);
    await cluster.add('a', { bootstrap: null });
    await cluster.says('a', 'WaitingForBootstrapData');
    await cluster.patch('IngotMachine', 'a', { metadata: { annotations: { [CLAIM]: 'other/a-1' } } });
    await cluster.delete('IngotMachine', 'a');
    await cluster.says('a', 'WrongProject', 'other/a-1');
  });
});

describe('a cluster with no endpoint', () => {
  async function withControlPlane(name: string, kind = 'NewPlane') {
    const cluster = await Case.withReferenceTo(kind, name, { failureDomainLabel: 'rack' });
    await cluster.says(name, 'WaitingForControlPlane', `there is no ${kind} ${name} yet`, 'IngotCluster');
    return cluster.addControlPlane(kind);
  }

  test("gets the address of the machine that its control plane's first Machine then gets", async () => {
    await site.add('first', inRacks('f2', 'f1', 'f3'));
    await site.wipe('first');
    const cluster = await withControlPlane('first');
    const { spec, status } = await cluster.provisionCluster();
    expect(spec.controlPlaneEndpoint).toEqual({ host: site.machines.get('first-0').address, port: 6443 });
    expect(status.failureDomains.filter(({ controlPlane }) => controlPlane)).toEqual([
      { name: 'f2', controlPlane: true },
    ]);
    expect((await cluster.install('worker')).status.hardware).toBe('first-1');
    expect((await cluster.install('a', { isControlPlane: true })).status.hardware).toBe('first-0');
    expect((await cluster.install('b', { isControlPlane: true, failureDomain: 'f3' })).status.hardware).toBe('first-2');
    expect(await site.claims('first')).toHaveLength(3);

    // Cluster API does not delete a Machine that has these hooks.
    for (const name of ['b', 'a']) await cluster.setStatus('Machine', name, { nodeRef: { name } });
    const hooksOf = async (name: string) =>
      Object.keys((await cluster.get('Machine', name)).metadata.annotations ?? {}).map((key) => key.split('/')[0]);
    await expect
      .poll(() => hooksOf('a'))
      .toEqual(['pre-drain', 'pre-terminate'].map((step) => `${step}.delete.hook.machine.cluster.x-k8s.io`));
    expect(await hooksOf('b')).toEqual([]);
    await cluster.patch('Cluster', 'first', { metadata: { finalizers: ['cluster.cluster.x-k8s.io'] } });
    await cluster.delete('Cluster', 'first');
    await expect.poll(() => hooksOf('a')).toEqual([]);
    await cluster.deleteMachine('a');
    await cluster.says('first', 'EndpointLost', '', 'IngotCluster');
    await cluster.add('c', { isControlPlane: true });
    await cluster.says('c', 'EndpointLost', 'make the cluster anew');
  });

  test('releases that machine if it is deleted before it has a Machine', async () => {
    await site.add('early', plain(1));
    const cluster = await withControlPlane('early', 'OldPlane');
    await cluster.provisionCluster();
    expect(await site.phases('early')).toEqual(['in-use']);
    await cluster.deleteCluster();
    expect(await site.claims('early')).toEqual([]);
  });

  test('takes no machine whose address could change, and stops asking once an endpoint is given', async () => {
    await site.server.apply([
      {
        ...record('Hardware', 'leased', { interfaces: [{ mac: '02:00:00:00:77:01' }] }),
        metadata: { name: 'leased', labels: { pool: 'leased' } },
      },
    ]);
    await site.server.ok('POST', '/hardware/leased/accept', { wipe: false });
    const cluster = await withControlPlane('leased');
    await cluster.says('leased', 'WaitingForMachine', '1 lacks the static address', 'IngotCluster');
    await cluster.patch('IngotCluster', 'leased', { spec: { controlPlaneEndpoint: { host: 'api.example' } } });
    expect((await cluster.provisionCluster()).spec.controlPlaneEndpoint).toEqual({ host: 'api.example', port: 6443 });
    expect(await site.claims('leased')).toEqual([]);
  });

  test('says that it may not read a control plane of another group, and needs it no more once it has an endpoint', async () => {
    const cluster = await Case.withReferenceTo('ForeignPlane', 'foreign', {});
    await cluster.says('foreign', 'Refused', 'Add that right to the ClusterRole ingot-provider', 'IngotCluster');
    await cluster.patch('IngotCluster', 'foreign', { spec: given });
    await cluster.provisionCluster();
  });

  test('with no control-plane provider, gets it from the first Machine that is made by hand', async () => {
    const cluster = await Case.start('manual', plain(2), {});
    await site.wipe('manual');
    await Promise.all(['a', 'b'].map((name) => cluster.add(name, { isControlPlane: true })));
    const machines = await Promise.all(['a', 'b'].map((name) => cluster.provisionMachine(name)));
    const { host } = (await cluster.get('IngotCluster')).spec.controlPlaneEndpoint;
    expect(machines.filter(({ status }) => status.addresses[1].address === host)).toHaveLength(1);
  });
});

describe('a Node that registers with no provider id', () => {
  const addNode = (name: string, address: string, spec = {}) =>
    api.request('POST', '/api/v1/nodes', {
      metadata: { name },
      spec,
      status: { addresses: [{ type: 'InternalIP', address }] },
    });
  const idOf = async (name: string) => (await api.request('GET', `/api/v1/nodes/${name}`)).spec.providerID;

  test('gets it from the provider, and no other Node does', async () => {
    const cluster = await Case.start('nodes', plain(1));
    const { spec, status } = await cluster.install('a');
    await addNode('neighbour', '192.0.2.99');
    await addNode('talos-x7k-2pq', status.addresses[1].address);
    await cluster.addSecret('nodes-kubeconfig', { value: readFileSync(api.file('admin.kubeconfig')) });
    await expect.poll(() => idOf('talos-x7k-2pq')).toBe(spec.providerID);
    expect(await idOf('neighbour')).toBeUndefined();
  });
});

describe('the command', () => {
  test("refuses a viewer's token, a wrong one, none, and a kubeconfig that is missing", async () => {
    const { token } = await memberOf(site.server, 'k8s', 'viewer');
    const errorOf = async (file: string, options = {}) => {
      const provider = site.startProvider(file, options);
      const { code, stderr } = await provider.exited;
      site.forget(provider);
      return [code, stderr];
    };
    expect(await errorOf(kubeconfig, { token })).toEqual([
      1,
      expect.stringContaining('has the role viewer. Make one with'),
    ]);
    expect(await errorOf(kubeconfig, { token: 'wrong' })).toEqual([1, expect.stringContaining('token')]);
    const asHostsAdmin = { INGOT_URL: site.server.url, INGOT_DATA_DIR: site.server.dataDir };
    expect(
      await launch(INGOT, ['cluster-api', 'run', '--kubeconfig', kubeconfig], { env: asHostsAdmin }).exited,
    ).toMatchObject({ code: 1, stderr: expect.stringContaining('needs a token of its own') });
    expect(await errorOf('absent.yaml')).toEqual([
      1,
      expect.stringContaining('cannot read the kubeconfig absent.yaml'),
    ]);
  });
});
