import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hardware, macFor } from '../../support/records.ts';
import { Site } from '../netboot/support/site.ts';

const lan = { cidr: '192.0.2.0/24', interface: 'lan0', gateway: '192.0.2.254', dhcp: { mode: 'managed' } };

let site: Site;
beforeAll(async () => {
  site = await Site.withLan('managed', lan);
});
afterAll(() => site?.close());

let count = 1000;
const port = (fields: object = {}) => ({ mac: macFor(++count), ...fields });
const machine = (name: string, ...interfaces: object[]) => hardware(name, { interfaces });
const network = (name: string, spec: object) => ({
  kind: 'Network',
  metadata: { name },
  spec: { interface: name, dhcp: { mode: 'external' }, ...spec },
});

async function applyFile(content: string | object[], name = 'file.yaml') {
  const text =
    typeof content === 'string'
      ? content
      : content.map((each) => JSON.stringify({ apiVersion: 'ingot/v1', ...each })).join('\n---\n');
  writeFileSync(join(site.server.directory, name), text);
  const { code, stdout, stderr } = await site.server.cli(['apply', '-f', name]);
  return { code, output: stdout + stderr };
}

const refusalOf = (...documents: object[]) =>
  site.apply(...documents).then(
    () => 'accepted',
    (error) => error.problems.map(({ field, message }) => `${field}: ${message}`).join('\n'),
  );

test.each([
  ['192.0.2.254/24', 'is the gateway of the network lan'],
  ['192.0.2.1/24', "is the Ingot server's own address"],
  ['192.0.2.255/24', 'is the broadcast address of 192.0.2.0/24'],
  ['192.0.2.255/32', 'is the broadcast address of 192.0.2.0/24'],
  ['192.0.2.0/24', 'is the subnet address'],
  ['192.0.2.200/16', 'is wider than the network lan, 192.0.2.0/24'],
  ['10.0.0.63/26', 'is the broadcast address of 10.0.0.0/26'],
  ['224.0.0.5/24', "is no host's address"],
])('the address %s %s', async (address, message) => {
  const refusal = await refusalOf(machine(`bad-${count}`, port({ address })));
  expect(refusal).toMatch(/^spec.interfaces\[0\].address: /);
  expect(refusal).toContain(message);
});

const [a, b] = [port({ name: 'a' }), port({ name: 'b' })];
const bond = { name: 'bond0', bond: { members: ['a', 'b'] } };
const vlan = (name: string, link: string, more = {}) => ({ name, vlan: { id: 5, link }, ...more });

test.each([
  ["is this machine's own address", [{ ...a, address: '10.0.0.1/24', gateway: '10.0.0.1' }]],
  [
    'is on the subnet of b',
    [
      { ...a, gateway: '10.0.1.1' },
      { ...b, address: '10.0.1.2/24' },
    ],
  ],
  ['with no IPv4 address', [{ ...a, address: '2001:db8::2/64', gateway: '10.0.0.1' }]],
  ['cannot have dhcp', [{ ...a, dhcp: true }, b, bond]],
  ['has the MTU 9000, but bond0 has 1500', [{ ...a, mtu: 9000 }, b, { ...bond, mtu: 1500 }]],
  ['a is in bond0', [a, b, bond, vlan('v', 'a')]],
  ['more than the 1500 of a', [{ ...a, mtu: 1500 }, vlan('v', 'a', { mtu: 9000 })]],
  ['needs an MTU of at least 1280', [{ ...a, mtu: 1000 }, vlan('v', 'a', { address: '2001:db8::2/64' })]],
  ['v is VLAN 5 on a already', [a, vlan('v', 'a'), vlan('w', 'a')]],
  ['form a circle', [a, vlan('v', 'w'), vlan('w', 'v')]],
  ['the name lo is reserved', [{ ...a, name: 'lo' }]],
])('interfaces that cannot work are refused: %s', async (message, interfaces) => {
  expect(await refusalOf(machine('miswired', ...interfaces))).toContain(message);
});

test('a leased address is refused to every machine but its holder', async () => {
  const host = await site.addHost();
  const address = `${(await host.udhcpc()).ip}/24`;
  expect(await refusalOf(machine('other', port({ address })))).toContain(`is leased to ${host.mac} until`);
  expect(await refusalOf(machine('holder', { mac: host.mac, address }))).toBe('accepted');
});

describe('every route has the rule', () => {
  const message = '192.0.2.254 is the gateway of the network lan';

  test('a sheet', async () => {
    const { code, output } = await applyFile(`name,mac,ip\nrow,${port().mac},192.0.2.254/24\n`, 'rack.csv');
    expect([code, output]).toEqual([1, expect.stringMatching(new RegExp(`rack.csv:2.*${message}`))]);
  });

  test("Tinkerbell's Hardware", async () => {
    const dhcp = { mac: port().mac, ip: { address: '192.0.2.254', netmask: '255.255.255.0' } };
    const record = { kind: 'Hardware', metadata: { name: 'tink' }, spec: { interfaces: [{ dhcp }] } };
    expect((await applyFile([{ apiVersion: 'tinkerbell.org/v1alpha1', ...record }])).output).toContain(message);
  });

  test('accept, before it asks about erasing', async () => {
    await site.apply(machine('fresh', port()));
    const { stderr } = await site.server.cli(['hardware', 'accept', 'fresh', '--address', '192.0.2.254/24']);
    expect(stderr).toContain(`fresh: ${message}`);
  });

  test('a Network that comes later, or is changed', async () => {
    await site.apply(
      machine('early', port({ address: '10.2.0.1/24' })),
      machine('wide', port({ address: '10.3.0.9/16' })),
    );
    const cidr = '10.2.0.0/24';
    expect(await refusalOf(network('late', { cidr, gateway: '10.2.0.1' }))).toContain('early: 10.2.0.1 is the gateway');
    expect(await refusalOf(network('narrow', { cidr: '10.3.0.0/24' }))).toContain('wide: 10.3.0.9/16 is wider');
    await site.apply(network('late', { cidr, gateway: '10.2.0.254' }));
    expect(await refusalOf(network('late', { cidr, gateway: '10.2.0.1' }))).toContain('early: 10.2.0.1 is the gateway');
  });

  test('a Network and a machine that are applied at the same moment', async () => {
    for (let round = 0; round < 5; round++) {
      const results = await Promise.all([
        refusalOf(network(`race${round}`, { cidr: `10.4.${round}.0/24`, gateway: `10.4.${round}.1` })),
        refusalOf(machine(`race${round}`, port({ address: `10.4.${round}.1/24` }))),
      ]);
      expect(results.filter((result) => result === 'accepted')).toHaveLength(1);
    }
  });
});

test('a record that was stored before the rule stays usable, and its export opens', async () => {
  const nic = port({ address: '192.0.2.201/24' });
  await site.apply(machine('old', nic));
  await site.server.sql(`update hardware set spec = replace(spec::text, '201/24', '201/16')::json where name = 'old'`);
  const stored = machine('old', { ...nic, address: '192.0.2.201/16' });
  expect((await site.apply(stored)).items).toMatchObject([{ result: 'unchanged' }]);
  expect((await site.server.cli(['hardware', 'label', 'old', 'rack=r1'])).code).toBe(0);
  expect(await refusalOf(machine('old', ...stored.spec.interfaces, port()))).toBe('accepted');
  expect(await refusalOf(network('lan', { ...lan, domain: 'lab.example' }))).toBe('accepted');
  const rendered = await site.client.request('POST', '/templates/linux-user-data/render', {
    body: { hardware: 'old', params: { image: 'https://images.example/a.raw', userData: '#!/bin/sh\n' } },
  });
  expect(JSON.stringify(rendered.warnings)).toContain('192.0.2.201/16 is wider');

  const exported = (await site.server.cli(['hardware', 'get', 'old', '-o', 'yaml'])).stdout;
  await site.client.request('DELETE', '/hardware/old');
  expect(await applyFile(exported)).toEqual({ code: 0, output: expect.stringContaining('192.0.2.201/16 is wider') });
});

test("a BMC's address, and a prefix that covers another subnet's Network, are refused", async () => {
  await site.apply(hardware('managed', { bmc: { address: 'ipmi://192.0.2.222' } }));
  expect(await refusalOf(machine('taker', port({ address: '192.0.2.222/24' })))).toContain('the BMC of managed');
  expect(await refusalOf(machine('wide', port({ address: '192.0.3.12/16' })))).toContain('wider than the network lan');
});

test('a machine is told when it would lose what it takes from its Network, or gets no default route', async () => {
  const { server } = site;
  const far = { cidr: '172.20.0.0/24', gateway: '172.20.0.1' };
  const installed = {
    at: new Date().toISOString(),
    workflow: 'w',
    workflowId: 'w',
    template: 't',
    templateRevision: 1,
  };
  await site.apply(network('far', far), {
    ...machine('heir', port({ address: '172.20.0.5/24' })),
    status: { installed },
  });
  const params = ['-p', 'image=https://images.example/os.raw', '-p', 'userData=#cloud-config'];
  const warningsOfInstall = async () =>
    (await server.cli(['template', 'render', 'linux-user-data', '-r', 'heir', ...params])).stderr;
  expect(await warningsOfInstall()).not.toContain('default route');
  expect((await applyFile([network('far', { ...far, gateway: '172.20.0.2' })])).output).toContain(
    'keep the old settings of far: heir',
  );

  expect(await server.cli(['network', 'delete', 'far'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('heir'),
  });
  expect((await server.cli(['network', 'delete', 'far', '--yes'])).code).toBe(0);
  expect(await warningsOfInstall()).toContain('heir gets no default route');
});
