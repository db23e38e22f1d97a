import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Hardware, hardwareSchema } from '../../../src/contract/schema/hardware.ts';
import { parseLldp } from '../../../worker-agent/src/lldp.ts';
import { as } from '../netboot/support/host.ts';
import { Site } from '../netboot/support/site.ts';
import { disk, hardware, installed, inventory, newMac, setStatus } from './support.ts';

const rules = [
  { match: [{ field: 'inventory.memory', op: 'gte', value: '64GiB' }], labels: { size: 'large' } },
  { match: [{ field: 'inventory.product', op: 'contains', value: 'ours' }], accept: { name: 'auto-{serial}' } },
];

let site: Site;
let asker: Awaited<ReturnType<Site['addHost']>>;
beforeAll(async () => {
  site = await Site.withLan('managed', { discovery: { enabled: true, rules } });
  asker = await site.addHost('lan0', '192.0.2.250/24');
});
afterAll(() => site?.close());

const get = (reference: string): Promise<Hardware> => site.client.get(hardwareSchema, reference);
const verb = (reference: string, name: string, body = {}) =>
  site.client.request('POST', `/hardware/${reference}/${name}`, { body: { confirm: true, ...body } });
const bootsAgent = async (mac: string) =>
  (await asker.http(site.bootUrl({ mac }, 'boot.ipxe'))).text.includes('ingot.token=');

/** Netboots a machine, and stores the inventory that its agent would send. */
async function appear(fields: object = {}, product = 'other', macs = [newMac()]) {
  const [mac] = macs;
  await bootsAgent(mac);
  const system = { product, serial: `S${mac.slice(-2)}`, uuid: '00000000-0000-0000-0000-000000000000' };
  const nics = macs.map((each) => ({ name: 'eth', mac: each, addresses: [] }));
  await setStatus(site.server, (await get(mac)).metadata.name, { inventory: inventory({ system, nics, ...fields }) });
  await expect.poll(async () => (await get(mac)).status.discovery?.reviewed).toBe(true);
  return { mac, ...(await get(mac)) };
}

test('an unknown machine is led into the agent, and gets its record when it asks for its script', async () => {
  const host = await site.addHost();
  const lease = await host.udhcpc(as.uefi);
  expect((await host.tftp(lease.siaddr, lease.boot_file)).content.length).toBeGreaterThan(0);
  await expect(get(host.mac)).rejects.toThrow('there is no hardware');
  expect((await host.http((await host.udhcpc(as.ipxe)).boot_file)).text).toMatch(/ingot\.token=.*ingot\.lldp=1/);
  expect((await get(host.mac)).status.phase).toBe('discovered');
  await expect(verb(host.mac, 'accept')).rejects.toThrow('has not sent its inventory yet');

  await site.server.sql("update hardware set created_at = now() - interval '2 hours'");
  await expect.poll(() => get(host.mac).catch(() => 'gone')).toBe('gone');
});

test('each phase boots what it should', async () => {
  const { mac } = await appear();
  await verb(mac, 'reject');
  expect(await bootsAgent(mac)).toBe(false);
  await verb(mac, 'register');
  expect(await bootsAgent(mac)).toBe(false);
  const { metadata } = (await verb(mac, 'accept', { wipe: false })) as Hardware;
  expect(await bootsAgent(mac)).toBe(true);
  await setStatus(site.server, metadata.name, { installed });
  expect(await bootsAgent(mac)).toBe(false);
  await setStatus(site.server, metadata.name, { wipe: { state: 'failed' } });
  expect(await bootsAgent(mac)).toBe(true);
});

test('equal UUIDs merge nothing, and a second port makes no second record', async () => {
  const ports = [newMac(), newMac()];
  await bootsAgent(ports[1]);
  const [first, second] = [await appear({}, 'other', ports), await appear()];
  expect(first.metadata.id).not.toBe(second.metadata.id);
  expect((await get(ports[1])).metadata.id).toBe(first.metadata.id);
});

test('rules label and accept by inventory, and leave the rest waiting', async () => {
  expect(await appear({ memory: 2 ** 37 })).toMatchObject({
    metadata: { labels: { size: 'large' } },
    status: { phase: 'discovered' },
  });
  const { metadata, status } = await appear({}, 'Ours R1');
  expect([metadata.name, metadata.labels, status.phase]).toEqual([expect.stringMatching(/^auto-s/), {}, 'wiping']);
});

test('a machine in use that comes back with a new board is not accepted, and keeps its record', async () => {
  await site.apply(hardware('db', { disks: [{ serial: 'DATA' }] }, {}, { installed }));
  const before = await get('db');
  const { mac, status } = await appear({ disks: [disk('/dev/sda', 'DATA')] }, 'Ours R1');
  expect(status).toMatchObject({ phase: 'discovered', discovery: { resembles: 'db' } });
  await expect(verb(mac, 'accept')).rejects.toThrow('may be db');

  await site.apply(hardware('db', { ...before.spec, interfaces: [{ mac }] }));
  expect(await get(mac)).toMatchObject({
    metadata: { id: before.metadata.id },
    status: { phase: 'in-use', installed },
  });
  expect(await bootsAgent(mac)).toBe(false);
});

test('the machine with a missing drive stands out', async () => {
  const rack = [];
  for (const serials of [['a', 'b'], ['c', 'd'], ['e']])
    rack.push(await appear({ disks: serials.map((serial) => disk(`/dev/sd${serial}`, serial)) }, 'R2'));
  const { stdout } = await site.server.cli(['hardware', 'inventory', ...rack.map(({ mac }) => mac), '-o', 'json']);
  expect(JSON.parse(stdout).items.map(({ notes }: { notes: string[] }) => notes)).toEqual([
    [],
    [],
    ['disks: most have 2 x 1.0 GiB'],
  ]);
});

test('an LLDP frame gives the switch and its port, also with no name, and a cut one nothing wrong', () => {
  const ids = ['0207040200000000aa', '0406054574312f37', '06020078'].join('');
  expect(parseLldp(Buffer.from(`${ids}0a037377310000`, 'hex'))).toEqual({ switch: 'sw1', port: 'Et1/7' });
  expect(parseLldp(Buffer.from(`${ids}0a0373`, 'hex'))).toEqual({ switch: '02:00:00:00:00:aa', port: 'Et1/7' });
  expect(parseLldp(Buffer.from('0207', 'hex'))).toBeUndefined();
});
