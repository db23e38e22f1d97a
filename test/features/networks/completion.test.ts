import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hardware, macFor } from '../../support/records.ts';
import { Site } from '../netboot/support/site.ts';

const settings = { gateway: '192.0.2.254', nameservers: ['192.0.2.53'], domain: 'lab.example', vlan: 30 };
const jumbo = { mode: 'managed', options: [{ code: 26, uint16: 9000 }] };

let site: Site;
beforeAll(async () => {
  site = await Site.withLan('managed', { ...settings, dhcp: jumbo });
});
afterAll(() => site?.close());

let count = 100;
const port = (fields: object = {}) => ({ mac: macFor(++count), ...fields });
const address = () => `192.0.2.${++count}/24`;

async function configOf(interfaces: object[], spec: object = {}) {
  const name = `n${++count}`;
  await site.apply(hardware(name, { interfaces, ...spec }));
  const { cloudInit } = await site.client.request('POST', '/templates/hello/render', { body: { hardware: name } });
  return load(cloudInit.networkConfig);
}

const inherited = {
  routes: [{ to: '0.0.0.0/0', via: '192.0.2.254' }],
  nameservers: { addresses: ['192.0.2.53'], search: ['lab.example'] },
  mtu: 9000,
};

test('an address alone gets its gateway, name servers, MTU and VLAN from its Network', async () => {
  const nic = port({ address: address() });
  expect(await configOf([nic])).toEqual({
    version: 2,
    ethernets: {
      nic0: { match: { macaddress: nic.mac }, 'set-name': 'nic0', dhcp4: false, mtu: 9000, optional: true },
    },
    vlans: { 'nic0.30': { id: 30, link: 'nic0', dhcp4: false, addresses: [nic.address], ...inherited } },
  });
});

test("what the interface says goes first, and so does the machine's own tag", async () => {
  const own = { address: address(), gateway: '192.0.2.253', nameservers: ['192.0.2.54'], mtu: 1500 };
  expect((await configOf([port(own)], { netboot: { vlan: 31 } })).vlans['nic0.31']).toMatchObject({
    routes: [{ via: '192.0.2.253' }],
    nameservers: { addresses: ['192.0.2.54'], search: ['lab.example'] },
    mtu: 1500,
  });
});

test('an interface can say "none" to each', async () => {
  const nic = port({ name: 'lan', address: address(), gateway: 'none', nameservers: [], search: [], untagged: true });
  expect(await configOf([nic])).toEqual({
    version: 2,
    ethernets: {
      lan: { match: { macaddress: nic.mac }, 'set-name': 'lan', dhcp4: false, addresses: [nic.address], mtu: 9000 },
    },
  });
});

test("a bond takes the Network's VLAN, and another VLAN on it keeps the usual MTU", async () => {
  const { ethernets, bonds, vlans } = await configOf([
    port({ name: 'a' }),
    port({ name: 'b' }),
    { name: 'bond0', bond: { members: ['a', 'b'] }, addresses: [address(), '2001:db8::5/64'] },
    { name: 'public', vlan: { id: 40, link: 'bond0' }, address: '198.51.100.5/24', gateway: '198.51.100.1' },
  ]);
  expect([ethernets.a.mtu, ethernets.b.mtu, bonds.bond0.mtu, vlans.public.mtu]).toEqual([9000, 9000, 9000, 1500]);
  expect(vlans['bond0.30'].addresses).toContain('2001:db8::5/64');
  expect(vlans.public.routes[0].metric).toBeLessThan(vlans['bond0.30'].routes[0].metric);
});

test('a machine with DHCP alone also asks on the tag that all Networks have, and waits for that', async () => {
  const { ethernets, vlans } = await configOf([port()]);
  expect(ethernets.nic0).toMatchObject({ dhcp4: true, optional: true });
  expect(vlans['nic0.30']).toMatchObject({ id: 30, dhcp4: true });
  expect(vlans['nic0.30'].optional).toBeUndefined();
});

test("a machine that boots from its ISO gets the Network's gateway and name servers", async () => {
  const host = await site.addHost('lan0', '192.0.2.200/24');
  await site.register(host, { address: '192.0.2.200/24' });
  await site.work(host);
  const { text } = await host.http(site.bootUrl(host, 'iso.ipxe'));
  expect(text).toContain('ingot.vlan=30 ingot.address=192.0.2.200/24 ingot.gateway=192.0.2.254 ingot.dns=192.0.2.53');
});

test("DHCP hands out a Network's MTU", async () => {
  await site.addLan('lan1', '10.0.0.1/24');
  await site.serve('small', { cidr: '10.0.0.0/24', interface: 'lan1', mtu: 1400, dhcp: { mode: 'managed' } });
  expect(await (await site.addHost('lan1')).udhcpc(['-O', 'mtu'])).toMatchObject({ mtu: '1400' });
});
