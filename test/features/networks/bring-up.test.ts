// What the server renders goes through cloud-init's converter and netplan, and systemd-networkd brings it up.
// NetworkManager must make the same network of its keyfiles, and systemd-networkd of the files that Ingot writes for it.
import { copyFileSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { completeInterfaces } from '../../../src/features/networks/index.ts';
import { networkdFilesOf } from '../../../src/features/templates/first-boot/network/networkd.ts';
import { cloudInitFormat } from '../../../src/features/templates/index.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { inDebian } from './support/debian.ts';
import { machine, networks } from './support/machines.ts';

const SEED = Number(process.env.INGOT_TEST_SEED ?? 1);
const GENERATED = Number(process.env.INGOT_TEST_CASES ?? 60);
/** NetworkManager takes longer, so it gets only the first cases. */
const COMPARED = Number(process.env.INGOT_TEST_CASES ?? 6);

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server?.stop());

/** On an interface that no host has, so that the server serves none of them. */
const applyNetworks = (specs: Record<string, object>) =>
  server.apply(
    Object.entries(specs).map(([name, spec], index) => ({
      kind: 'Network',
      metadata: { name },
      spec: { ...spec, interface: `absent${index}`, dhcp: { mode: 'external' } },
    })),
  );

/** The machine's network-config and keyfiles, or undefined if its record is refused. */
async function render(interfaces: object[]) {
  const applied = await server.api('POST', '/apply', [hardware('subject', { interfaces })]);
  if (applied.status >= 300) return void expect(applied.body.code).toBe('invalid');
  const { cloudInit } = await server.ok('POST', '/templates/hello/render', { hardware: 'subject' });
  const [{ spec }, { items }] = [await server.ok('GET', '/hardware/subject'), await server.ok('GET', '/networks')];
  await server.ok('DELETE', '/hardware/subject');
  const network = completeInterfaces(spec, items);
  const keyfiles = cloudInitFormat.seed(cloudInit, { network }).networkFiles.networkManager;
  return { text: cloudInit.networkConfig as string, keyfiles, networkdFiles: networkdFilesOf(network) };
}

async function bringUp(cases: { text: string; keyfiles?: object[] }[]) {
  const work = mkdtempSync(join(server.directory, 'work-'));
  writeFileSync(join(work, 'cases.json'), JSON.stringify(cases));
  copyFileSync('test/features/networks/support/bring-up.py', join(work, 'bring-up.py'));
  return JSON.parse(await inDebian(work, ['python3', '/tmp/bring-up.py']));
}

const defaults = (routes) =>
  routes.filter(({ dst }) => dst === 'default').sort((a, b) => (a.metric ?? 0) - (b.metric ?? 0));
const mac = (last: number) => `52:54:00:00:00:0${last}`;

/** All that a record decides. DHCP's addresses differ from run to run, and advertised routes come when they will. */
function networkOf({ links, routes }) {
  const isStatic = ({ local }) => !/^(100\.64\.|fe80:|fd00:)/.test(local);
  const hops = [...routes[4], ...routes[6]].flatMap(
    (route) => route.nexthops?.map((hop) => ({ ...route, ...hop })) ?? route,
  );
  return {
    links: links.map(({ ifname, mtu, addr_info }) => ({
      ifname,
      mtu,
      addresses: addr_info
        .filter(isStatic)
        .map(({ local, prefixlen }) => `${local}/${prefixlen}`)
        .sort(),
      leased: addr_info.some(({ local }) => local.startsWith('100.64.')),
    })),
    routes: hops
      .filter(({ gateway, protocol }) => gateway && protocol !== 'ra')
      .map(({ dst, gateway, dev, metric }) => `${dst} via ${gateway} dev ${dev} metric ${metric}`)
      .sort(),
  };
}

function expectSameNetwork({ networkManager, withoutNetplan, ...networkd }) {
  expect(withoutNetplan.unfinished, withoutNetplan.log).toEqual([]);
  expect(withoutNetplan.log).not.toMatch(/\.network:/);
  expect(networkOf(withoutNetplan)).toEqual(networkOf(networkd));
  expect(networkManager.unfinished, networkManager.log).toEqual([]);
  expect(networkOf(networkManager)).toEqual(networkOf(networkd));
}

test('ordinary machines come up with the routes that they should have', async () => {
  const { cidr, gateway, nameservers, domain } = networks.plain;
  await applyNetworks({ plain: { cidr, gateway, nameservers, domain } });
  const lacp = { mode: '802.3ad', lacpRate: 'fast', hashPolicy: 'layer3+4' };
  const results = await bringUp([
    await render([{ mac: mac(1), address: '172.16.0.7/32', gateway: '203.0.113.1' }]),
    await render([{ mac: mac(1), address: '192.0.2.11/24' }]),
    await render([{ mac: mac(1) }, { mac: mac(2) }]),
    await render([1, 2].map((n) => ({ mac: mac(n), address: `2001:db8:f::1${n}/64`, gateway: '2001:db8:f::1' }))),
    await render([
      { name: 'port0', mac: mac(1) },
      { name: 'port1', mac: mac(2) },
      { name: 'quiet', mac: mac(3), dhcp: false },
      { name: 'bond0', bond: { members: ['port0', 'port1'], ...lacp }, mtu: 9000, gateway: 'none' },
      { name: 'storage', vlan: { id: 20, link: 'bond0' }, address: '198.51.100.7/24', mtu: 8000 },
      { name: 'six', vlan: { id: 30, link: 'quiet' }, dhcp: false, dhcp6: true, nameservers: ['192.0.2.53'] },
    ]),
  ]);
  const [far, silent, mixed, twins, bonded] = results;
  for (const result of results) expectSameNetwork(result);
  const { profiles, links, resolver } = bonded.networkManager;
  expect
    .soft(profiles.bond0)
    .toMatch(/cloned-mac-address=52:54:00:00:00:01.*lacp_rate=fast.*xmit_hash_policy=layer3\+4/s);
  expect.soft(profiles.port1).toMatch(/(controller|master)=bond0/);
  expect.soft(profiles.storage).toMatch(/\[vlan\].*id=20\nparent=bond0/s);
  expect.soft(profiles.six).toContain(`parent=${/uuid=(.*)/.exec(profiles.quiet)[1]}`);
  expect.soft(JSON.stringify(links.find(({ ifname }) => ifname === 'six'))).toMatch(/"fd00:\d+::[12]\w"/);
  expect.soft(resolver).toContain('nameserver 192.0.2.53');
  expect.soft(silent.networkManager.resolver).toContain('search lab.example\nnameserver 192.0.2.2');
  expect.soft(defaults(far.routes[4])).toMatchObject([{ gateway: '203.0.113.1', flags: ['onlink'] }]);
  expect.soft(defaults(silent.routes[4])).toMatchObject([{ gateway: '192.0.2.1' }]);
  expect.soft(silent.files['10-netplan-ingot-port0.network']).toMatch(/DNS=192.0.2.2\nDomains=lab.example/);
  expect.soft(defaults(twins.routes[6])).toMatchObject([{ dev: 'ingot-port0' }, { dev: 'ingot-port1' }]);
  expect.soft(defaults(mixed.routes[4])).toMatchObject([
    { dev: 'ingot-port0', metric: 100 },
    { dev: 'ingot-port1', metric: 101 },
  ]);
}, 600_000);

test('ports get their names though one is absent and two must change places', async () => {
  const { keyfiles } = await render(['gone', 'eth1', 'eth0', 'eth2'].map((name, index) => ({ name, mac: mac(index) })));
  const script = keyfiles.find(({ path }) => path.endsWith('/name-ports')).content;
  const start = `mount -t sysfs sys /sys
    ip link add eth0 address ${mac(1)} type veth peer name eth1 address ${mac(2)}
    ip link add eth2 address ${mac(9)} type veth peer name ens3 address ${mac(3)}
    sh -c "$0"; cd /sys/class/net; cat eth1/address eth0/address eth2/address`;
  expect(await run('unshare', ['--net', '--mount', 'sh', '-ec', start, script])).toBe(
    [`no port has the MAC ${mac(0)}, so there is no gone`, mac(1), mac(2), mac(3), ''].join('\n'),
  );
});

function checkCase(interfaces, text: string, { netplan, files, unfinished, log, links, routes }) {
  const { ethernets, bonds, vlans = {} } = load(text);
  const stanzas = { ...ethernets, ...bonds, ...vlans };
  const link = (name: string) => links.find(({ ifname }) => ifname === name);
  expect(netplan).toBe('');
  expect(log).not.toMatch(/could not (set|configure|add|create|drop)|: failed$|ignoring (assignment|\[)/im);
  expect(unfinished).toEqual([]);

  const held = links.flatMap(({ addr_info }) => addr_info.map(({ local, prefixlen }) => `${local}/${prefixlen}`));
  expect(held).toEqual(expect.arrayContaining(interfaces.flatMap(({ addresses = [] }) => addresses)));

  const all = [...routes[4], ...routes[6]];
  for (const { gateway, routes: written = [] } of interfaces) {
    for (const { to, via } of [
      ...written,
      ...(gateway && gateway !== 'none' ? [{ to: 'default', via: gateway }] : []),
    ]) {
      const family = to.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
      const dst = /^default|\/0$/.test(to) ? 'default' : `${family.networkAddressFromCIDR(to)}/${to.split('/')[1]}`;
      const routers = all.filter((route) => route.dst === dst).flatMap((route) => route.nexthops ?? route);
      expect(routers.map((route) => route.gateway)).toContain(via);
    }
  }
  for (const family of [4, 6]) {
    const found = defaults(routes[family]);
    expect(found.filter(({ nexthops }) => nexthops)).toEqual([]);
    expect(new Set(found.map(({ metric }) => metric)).size).toBe(found.length);
  }

  for (const [name, stanza] of Object.entries(stanzas)) {
    if (stanza.mtu) expect(link(name).mtu).toBe(stanza.mtu);
    const record = interfaces.find((nic) => nic.name === name);
    if (record?.gateway === 'none')
      expect(defaults(routes[4]).filter(({ dev, protocol }) => dev === name && protocol === 'dhcp')).toEqual([]);
  }
  // What the stand-ins cannot show is read from netplan's files.
  for (const [name, { id, link: parent, mtu }] of Object.entries(vlans)) {
    expect(files[`10-netplan-${name}.netdev`]).toContain(`Id=${id}\n`);
    expect(files[`10-netplan-${parent}.network`]).toContain(`VLAN=${name}\n`);
    expect(mtu ?? 0).toBeLessThanOrEqual(link(parent).mtu);
  }
  for (const [name, { interfaces: members }] of Object.entries(bonds ?? {})) {
    for (const member of members) {
      expect(files[`10-netplan-${member}.network`]).toContain(`Bond=${name}\n`);
      expect(link(member).mtu).toBe(link(name).mtu);
    }
  }
}

test('whatever interfaces are accepted come up whole, with one preferred default route for each family', async () => {
  await applyNetworks(networks);
  const cases: { interfaces: object[]; text: string; keyfiles?: object[] }[] = [];
  let refused = 0;
  for (const interfaces of fc.sample(machine, { seed: SEED, numRuns: GENERATED * 40 })) {
    if (cases.length === GENERATED) break;
    const { text, ...others } = (await render(interfaces)) ?? {};
    if (text) cases.push({ interfaces, text, ...(cases.length < COMPARED && others) });
    else refused++;
  }
  expect(cases).toHaveLength(GENERATED);
  expect(refused).toBeGreaterThan(0);
  for (const feature of ['on-link', 'bonds', 'id: 30', 'fe80::1', 'route-metric', 'scope: link', 'mtu: 9000'])
    expect(cases.some(({ text }) => text.includes(feature))).toBe(true);

  const results = await bringUp(cases);
  for (const [index, { interfaces, text }] of cases.entries()) {
    try {
      checkCase(interfaces, text, results[index]);
      if (index < COMPARED) expectSameNetwork(results[index]);
    } catch (error) {
      expect.soft(`${error.message}\n${JSON.stringify(interfaces)}\n${text}\n${results[index].log}`).toBe('');
    }
  }
}, 600_000);
