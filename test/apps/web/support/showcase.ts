import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../../../src/apps/lab/until.ts';
import { actionDefinitions } from '../../../../src/contract/protocol/actions/index.ts';
import { implement } from '../../../../worker-agent/src/actions/action.ts';
import { mappedDisks } from '../../../../worker-agent/src/disk/mapped-disks.ts';
import { Box, login, redfish } from '../../../features/bmc/support.ts';
import { hardware, macFor, workflow } from '../../../support/records.ts';
import type { TestServer } from '../../../support/server.ts';
import { simulateAgent } from '../../../support/simulated-agent.ts';
import { mergeStatuses } from '../../../support/statuses.ts';
import { installation, inventoryOf } from './machines.ts';

// A made-up site with something in every state, for the tour of the pages and for screenshots.

const RACKS = ['a1', 'a2', 'a3', 'b1', 'b2', 'b3', 'c1', 'c2', 'c3'];
const HEIGHT = 18;
const IMAGE_BYTES = 3 * 1024 ** 3;
const params = { image: 'debian-13' };

const nameAt = (rack: string, slot: number) => `${rack}-${String(slot).padStart(2, '0')}`;
const slots = (rack: string, from: number, to: number) =>
  Array.from({ length: to - from + 1 }, (_, offset) => nameAt(rack, from + offset));

function lifeOf(rack: string, slot: number, name: string) {
  if (rack === 'c3' || (rack === 'c2' && slot > 12)) return {};
  if (name === 'b2-11') {
    const wipe = { id: name, reason: 'release', state: 'failed', requestedAt: new Date().toISOString() };
    return { standing: 'accepted', wipe: { ...wipe, message: 'cannot erase /dev/sdc: input/output error' } };
  }
  const isFree = rack === 'a1' || rack === 'c2' || slot > 11 + ((rack.charCodeAt(0) + 2 * Number(rack[1])) % 6);
  return isFree ? { standing: 'accepted' } : { standing: 'accepted', installed: installation(`install-${name}`) };
}

/** Stands in for the disk actions. Writing stops at `part` of the image, and fails there if `failure` is given. */
function standIns(part: number, failure?: string) {
  return [...actionDefinitions.values()].map((definition) =>
    implement(definition, async (_, { log, progress, signal, willWrite }) => {
      if (definition.name === 'reboot') return { leave: async () => {} };
      if (definition.name !== 'write-image') return sleep(300, undefined);
      willWrite();
      log('writing debian-13 to /dev/nvme0n1 (894.1 GiB, Samsung PM9A3)');
      for (let step = 1; step <= 8; step++)
        progress(Math.round(await sleep(200, (IMAGE_BYTES * part * step) / 8)), IMAGE_BYTES);
      if (failure) throw new Error(failure);
      if (part < 1 && !signal.aborted) await once(signal, 'abort');
      log('verified 3.0 GiB');
      return undefined;
    }),
  );
}

/** 4 MiB with an MBR that has one partition. */
export function diskImage() {
  const raw = Buffer.alloc(4 << 20, 'ingot');
  raw.fill(0, 446, 512).writeUInt16BE(0x55aa, 510);
  raw.set([0x80, 0, 0, 0, 0x83, 0, 0, 0, 0, 8, 0, 0, 0, 16, 0, 0], 446);
  return raw;
}

export async function showcase(server: TestServer) {
  const bmcs = new Map();
  for (const name of slots('a1', 1, HEIGHT)) bmcs.set(name, await redfish(new Box(name <= 'a1-09')));
  const machines = RACKS.flatMap((rack) =>
    slots(rack, 1, HEIGHT).map((name, slot) => ({ rack, slot: slot + 1, name })),
  );
  const statuses = {};
  const records = machines.map(({ rack, slot, name }, index) => {
    const role = rack[0] === 'b' ? 'storage' : 'compute';
    const [mac, address] = [macFor(0x120000 + index), `192.0.2.${index + 11}/24`];
    const inventory = inventoryOf(index, mac, role === 'storage' ? 4 : 0);
    statuses[name] = { ...lifeOf(rack, slot, name), inventory };
    const bmc = bmcs.has(name) ? { address: bmcs.get(name).address, ...login } : undefined;
    const spec = { interfaces: [{ mac, address }], disks: [{ serial: inventory.disks[0].serial }], bmc };
    return hardware(
      name,
      {
        ...spec,
        power: bmc && name <= 'a1-08' ? 'on' : undefined,
        protected: name === 'a2-01',
        cordoned: name === 'a1-12',
      },
      { rack, role },
    );
  });
  for (const index of [900, 901, 902]) {
    const [mac, name] = [macFor(index), `found-${macFor(index).slice(9).replaceAll(':', '')}`];
    records.push(hardware(name, { interfaces: [{ mac }] }));
    statuses[name] = { standing: 'discovered', inventory: inventoryOf(index), address: `192.0.2.${index - 690}` };
  }
  await server.apply(records);
  await mergeStatuses(server, statuses);
  await server.client.request('POST', '/images/debian-13/upload', {
    raw: diskImage(),
    query: { file: 'debian-13.raw' },
  });
  await server.ok('PATCH', '/defaults', { sshKeys: ['ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ops'] });

  const agents = [];
  const boot = async (name: string, part: number, failure?: string) => {
    const env = await server.agentEnv(name);
    const library = { bootUrl: env.INGOT_AGENT_BOOT_URL, token: env.INGOT_AGENT_TOKEN, ca: env.INGOT_AGENT_CA };
    const host = { inBootImage: false, disks: mappedDisks([]), server: library };
    const agent = simulateAgent(env, { host, actions: standIns(part, failure) });
    agent.ended.catch(() => {});
    agents.push(agent);
  };
  const install = (hardware: string, more = {}) =>
    workflow(`install-${hardware}`, { template: 'linux', hardware, params, ...more });
  for (const [index, name] of slots('a1', 1, 8).entries())
    await boot(
      name,
      Math.min(1, 1.12 - index * 0.12),
      name === 'a1-06' ? 'cannot write /dev/nvme0n1 at 1.5 GiB: input/output error' : undefined,
    );
  await server.apply([...slots('a1', 1, 8).map((name) => install(name)), install('c3-04', { startTimeout: '1s' })]);
  for (const name of slots('c2', 1, 5)) await boot(name, 0.1 + Number(name.at(-1)) * 0.15);
  const record = (kind: string, name: string, spec: object) => ({ kind, metadata: { name }, spec });
  await server.apply([
    record('Rollout', 'rack-c2', {
      hardware: slots('c2', 1, 12),
      template: 'linux',
      params,
      maxParallel: 5,
      maxFailures: 2,
    }),
    record('PlacementGroup', 'spread', { policy: 'anti-affinity', topologyKey: 'rack' }),
    record('Claim', 'ceph-monitors', { count: 3, selector: { role: 'storage' }, placementGroup: 'spread' }),
  ]);
  const { spec: hello } = await server.ok('GET', '/templates/hello');
  hello.tasks[0].actions.push({ name: 'list the disks', uses: 'run', with: { script: 'cat /proc/partitions' } });
  await server.apply([
    record('Template', 'hello', { ...hello, timeout: '20m' }),
    // On an interface that no host has, so that nothing is served.
    record('Network', 'provisioning', {
      cidr: '192.0.2.0/24',
      interface: 'showcase0',
      dhcp: { mode: 'managed', range: '192.0.2.160,192.0.2.250' },
    }),
  ]);
  for (const name of bmcs.keys()) await server.ok('POST', `/hardware/${name}/check-bmc`, {});
  for (const name of ['install-a1-06', 'install-c3-04'])
    await until(
      `the end of ${name}`,
      60,
      async () => (await server.ok('GET', `/workflows/${name}`)).status.finishedAt,
      250,
    );

  return async () => {
    await Promise.allSettled(agents.map((agent) => agent.powerOff()));
    for (const bmc of bmcs.values()) bmc.close();
  };
}

export const PAGES = {
  fleet: '',
  machine: 'machines/a1-03',
  'machine-stuck': 'machines/c3-04',
  'boot-timeline': 'machines/a1-06?tab=boot-timeline',
  history: 'machines/a1-06?tab=history',
  discovered: 'discovered',
  import: 'import',
  workflows: 'workflows',
  workflow: 'workflows/install-a1-03',
  'workflow-booting': 'workflows/install-a1-01',
  'workflow-failed': 'workflows/install-a1-06',
  'workflow-timeout': 'workflows/install-c3-04',
  install: 'install?machines=a2-02,a2-03,a2-01',
  rollouts: 'rollouts',
  rollout: 'rollouts/rack-c2',
  claims: 'claims',
  claim: 'claims/ceph-monitors',
  templates: 'templates',
  template: 'templates/linux',
  revisions: 'templates/hello?tab=revisions',
  'new-template': 'new-template',
  images: 'images',
  networks: 'networks',
  network: 'networks/provisioning',
  audit: 'audit',
};
