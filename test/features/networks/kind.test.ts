import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { formatError } from '../../../src/contract/schema/errors.ts';
import { Site } from '../netboot/support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.withLan();
});
afterAll(() => site?.close());

const base = { cidr: '198.51.100.0/24', interface: 'eth7', dhcp: { mode: 'managed' } };
const dhcp = (fields: object) => ({ dhcp: { mode: 'managed', ...fields } });
const apply = (name: string, spec: object) =>
  site.apply({ kind: 'Network', metadata: { name }, spec: { ...base, ...spec } });
const refusalOf = (name: string, spec: object) => apply(name, spec).then(() => 'accepted', formatError);

test.each([
  [dhcp({ range: '198.51.100.10,198.51.101.10' }), 'spec.dhcp.range: 198.51.101.10 is not a host address inside'],
  [dhcp({ range: '198.51.100.10,198.51.100.255' }), 'spec.dhcp.range: 198.51.100.255 is not a host address'],
  [dhcp({ range: '198.51.100.20,198.51.100.10' }), 'starts after its end'],
  [dhcp({ range: '198.51.100.10-198.51.100.20' }), 'not two addresses with a comma between'],
  [dhcp({ options: [{ code: 3, addresses: ['198.51.100.1'] }] }), 'Use spec.gateway'],
  [dhcp({ options: [{ code: 67, text: 'x' }] }), 'set by Ingot itself'],
  [dhcp({ options: [{ code: 26, uint16: 1500, text: 'x' }] }), 'needs exactly one of'],
  [{ dhcp: {} }, 'spec.dhcp.mode'],
  [{ address: '203.0.113.1' }, 'spec.address: 203.0.113.1 is not a host address inside'],
  [{ address: '198.51.100.100' }, 'spec.address: 198.51.100.100 is inside the DHCP range'],
  [{ gateway: '198.51.100.10' }, 'spec.gateway: 198.51.100.10 is inside the DHCP range'],
  [{ cidr: '198.51.100.7/24' }, 'The subnet is 198.51.100.0/24'],
  [{ cidr: '198.51.100.0/28' }, 'too small for the default range'],
  [{ cidr: '2001:db8::/64', gateway: '2001:db8::1' }, 'router advertisements'],
  [{ cidr: '2001:db8::/64', dhcp: { mode: 'proxy' } }, 'proxy is for IPv4 alone'],
  [{ cidr: '2001:db8::/64', nameservers: ['192.0.2.53'] }, 'spec.nameservers: 192.0.2.53 is not an IPv6 address'],
  [{ cidr: '2001:db8::/64', ...dhcp({ range: '2001:db8::2,2001:db8::ffff:0' }) }, 'holds more than 65536'],
  [dhcp({ options: [{ code: 300, text: 'x' }] }), 'the highest code is 254'],
  [{ cidr: '192.0.0.0/16' }, 'overlaps 192.0.2.0/24 of the network lan'],
  [{ interface: 'lan0' }, 'lan0 belongs to the network lan'],
  [{ interface: undefined }, 'needs interface or relays'],
  [{ relays: ['198.51.100.1'] }, 'not both'],
  [{ assignAddress: true }, 'needs interface and address'],
])('%j is refused: %s', async (spec, message) => {
  expect(await refusalOf('bad', spec)).toContain(message);
  await expect(site.network('bad')).rejects.toMatchObject({ code: 'not_found' });
});

test('of two overlapping networks that race, one is stored', async () => {
  const racers = ['a', 'b', 'c'].map((name) => refusalOf(name, { cidr: '198.18.0.0/24', interface: `race-${name}` }));
  expect((await Promise.all(racers)).filter((result) => result === 'accepted')).toHaveLength(1);
});

test('the range can be changed live; the interface, address and CIDR cannot', async () => {
  const lan = { cidr: '192.0.2.0/24', interface: 'lan0' };
  expect((await site.network('lan')).spec.dhcp.range).toBe('192.0.2.10,192.0.2.100');
  await apply('lan', { ...lan, ...dhcp({ range: '192.0.2.50, 192.0.2.249' }) });
  expect((await site.network('lan')).status.pool).toEqual({ size: 200, used: 0, free: 200 });
  for (const change of [{ interface: 'eth9' }, { address: '192.0.2.1' }, { cidr: '192.0.2.0/25' }])
    expect(await refusalOf('lan', { ...lan, ...change })).toContain(`spec.${Object.keys(change)}: cannot be changed`);
});

describe('status', () => {
  const reasonOf = async (name: string) => (await site.network(name)).status.reason;

  test('says why a network is not served, and explain repeats it', async () => {
    await apply('late', { address: '198.51.100.1' });
    await expect.poll(() => reasonOf('late')).toContain('there is no interface eth7');
    await site.register({ name: 'waiting', mac: '52:54:00:00:dd:01' });
    expect(JSON.stringify((await site.explain('waiting')).causes)).toContain(
      'late is not served: there is no interface',
    );

    await site.net.ip('link add eth7 type bridge');
    await apply('late', { address: '198.51.100.1', gateway: '198.51.100.2' });
    await expect.poll(() => reasonOf('late')).toContain('eth7 does not have the address 198.51.100.1');
    await site.serve('late', { ...base, address: '198.51.100.1', assignAddress: true });
    expect(await site.net.ip('address show dev eth7')).toContain('inet 198.51.100.1/24');
  });

  test('names a port that another program has, and the network is taken up once it is free', async () => {
    await site.addLan('busy0', '203.0.113.1/24');
    const flags = '-d -C /dev/null -p0 --leasefile-ro --bind-interfaces -i busy0 -I lo -F 203.0.113.10,203.0.113.20';
    const dnsmasq = site.net.start(['dnsmasq', ...flags.split(' ')]);
    await dnsmasq.said(/IP range/);
    await apply('busy', { cidr: '203.0.113.0/24', interface: 'busy0' });
    await expect.poll(() => reasonOf('busy')).toContain('UDP port 67 on busy0 is in use');
    await dnsmasq.stop();
    await expect.poll(() => reasonOf('busy')).toBeUndefined();
  });
});
