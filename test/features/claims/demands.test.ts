import { afterAll, beforeAll, expect, it } from 'vitest';
import { type InventoryTest, passes } from '../../../src/contract/schema/inventory.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { available, namesOf, plain, record, statusOf } from '../jobs/support.ts';
import { disk, inventory, setStatus } from '../lifecycle/support.ts';

const [MiB, GiB] = [2 ** 20, 2 ** 30];
/** A kernel's total: some pages short of `gib`, and so no round number. */
const total = (gib: number) => Math.round(gib * 1024) * MiB - 12_288;
const meets = (fields: object, field: string, op: string, value: string) =>
  passes(inventory(fields), { field: `inventory.${field}`, op, value } as InventoryTest);

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

it.each([
  [0.45, '512MiB'],
  [1.42, '1.5GiB'],
  [3.75, '4GiB'],
  [7.3, '8GiB'],
  [15.1, '16GiB'],
  [23.3, '24GiB'],
  [47, '48GiB'],
  [58.9, '60GiB'],
  [61.5, '64GiB'],
  [62.7, '64GB'],
  [93.9, '96GiB'],
  [376.5, '384GiB'],
  [1133, '1152GiB'],
  [1511, '1.5TiB'],
])("takes a kernel's total of %s GiB for %s", (gib, fitted) => {
  const results = ['eq', 'gt', 'lt'].map((op) => meets({ memory: total(gib) }, 'memory', op, fitted));
  expect(results).toEqual([true, false, false]);
});

it('takes what the firmware reports as it is', () => {
  expect(meets({ memory: 496 * GiB }, 'memory', 'gte', '512GiB')).toBe(false);
});

it('compares disks with the size on their label, unless bytes are given', () => {
  const drive = (size: number) => ({ disks: [disk('/dev/sda', 'a', size)] });
  expect(meets(drive(1_000_204_886_016), 'largestDisk', 'eq', '1TB')).toBe(true);
  expect(meets(drive(1_000_204_886_016), 'largestDisk', 'gt', '1TB')).toBe(false);
  expect(meets(drive(1_000_204_886_016), 'largestDisk', 'gt', '1000000000000')).toBe(true);
  expect(meets(drive(1_000_204_886_016), 'largestDisk', 'gte', '1024GB')).toBe(false);
  expect(meets(drive(599_550_590_976), 'storage', 'gte', '600GB')).toBe(true);
});

it("reads a port's speed with a unit, either name of an architecture, and the switch of any port", () => {
  const nics = ['a', 'b'].map((name) => ({ name, mac: '', addresses: [], speed: 10_000, switch: `leaf-${name}` }));
  const speeds = ['10G', '10Gb', '10000M', '10000', '25G'];
  expect(speeds.map((value) => meets({ nics }, 'nicSpeed', 'eq', value))).toEqual([true, true, true, true, false]);
  expect(['amd64', 'x86_64', 'arm64'].map((value) => meets({}, 'arch', 'eq', value))).toEqual([true, true, false]);
  expect(['eq', 'ne'].map((op) => meets({ nics }, 'switch', op, 'leaf-b'))).toEqual([true, false]);
});

it('gives a claim for 64 GiB the machine that has it fitted, and says why it takes no other', async () => {
  await available(server, 'a', plain(4));
  for (const [index, gib] of [62.7, 31.2, 15.4].entries())
    await setStatus(server, `a-${index}`, { inventory: inventory({ memory: total(gib) }) });
  const create = (name: string, ...flags: string[]) => server.cli(['claim', 'create', name, ...flags]);
  await create('one', '--match', 'memory>=64GiB');
  expect(namesOf((await statusOf(server, '/claims/one')).members)).toEqual(['a-0']);

  expect((await create('two', '--match', 'memory>=64GiB', '--match', 'cpuThreads>=2')).stdout).toBe(
    'two: pending; needs 1 machine: 1 matches, 0 are free; ' +
      'memory>=64GiB rules out 2 (found: 32.0 GiB, 16.0 GiB); 1 has sent no inventory\n',
  );
  expect((await create('three', '-l', 'pool=a,role=db')).stdout).toMatch(/0 are free; role=db rules out 4 of 4\n/);
  const rollout = record('Rollout', 'r', { selector: { pool: 'b' }, template: 'hello' });
  await expect(server.apply([rollout])).rejects.toThrow('no machine matches; pool=b rules out 4 of 4');
});

it('gives a rule of discovery the same answer', async () => {
  const rules = [{ match: [{ field: 'inventory.memory', op: 'gte', value: '64GiB' }], labels: { size: 'large' } }];
  const spec = { cidr: '192.0.2.0/24', interface: 'absent0', dhcp: { mode: 'external' } };
  await server.apply([record('Network', 'lan', { ...spec, discovery: { enabled: true, rules } }), hardware('found')]);
  const found = { standing: 'discovered', discovery: { network: 'lan' } };
  await setStatus(server, 'found', { ...found, inventory: inventory({ memory: total(62.7) }) });
  await expect.poll(async () => (await statusOf(server, '/hardware/found')).discovery.reviewed).toBe(true);
  expect((await server.ok('GET', '/hardware/found')).metadata.labels).toEqual({ size: 'large' });
});
