import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { macOf, netbootClientOf } from '../../../src/features/netboot/dhcp6/client.ts';
import { associationOf, decode, encode, type Message, Type } from '../../../src/features/netboot/dhcp6/packet.ts';
import { as6, type Host } from './support/host.ts';
import { addAddress, bootFiles, Site } from './support/site.ts';

const SERVER = '2001:db8::1';
// After an enterprise number and a length.
const HTTP_CLIENT = /^(\w+:){4}0:a:48:54:54:50/;
const settings = { nameservers: ['2001:db8::53'], domain: 'lab.example' };
const lan6 = { cidr: '2001:db8::/64', interface: 'lan0', ...settings, dhcp: { mode: 'managed' } };

let site: Site;
beforeAll(async () => {
  site = await Site.withLan();
  await site.serve('lan6', { ...lan6, address: SERVER, assignAddress: true });
});
afterAll(() => site?.close());

const tftpUrl = (host: Host, url: string) =>
  host.tftp(...(/^tftp:\/\/\[(.*)\]\/(.*)/.exec(url).slice(1) as [string, string]));

describe('managed', () => {
  test('a machine gets its reservation and each stage of its boot, beside the IPv4 Network of the same interface', async () => {
    const host = await site.addHost();
    await site.register(host, { addresses: ['2001:db8::11/64', '192.0.2.111/24'] });
    await site.work(host);
    const lease = await host.lease6(as6.uefi);
    expect(lease).toMatchObject({
      ip6_address: '2001:db8::11',
      name_servers: '2001:db8::53',
      domain_search: 'lab.example.',
    });
    expect(JSON.stringify((await site.explain(host.name)).causes)).toContain('No router advertises');
    expect((await tftpUrl(host, lease.bootfile_url)).content.equals(bootFiles['snponly.efi'])).toBe(true);

    const overHttp = await host.lease6(as6.http);
    expect(overHttp.vendor).toMatch(HTTP_CLIENT);
    expect((await host.http(overHttp.bootfile_url)).content.equals(bootFiles['snponly.efi'])).toBe(true);
    expect((await host.http((await host.lease6(as6.ipxe)).bootfile_url)).text).toContain(`ingot.server=[${SERVER}]:`);
    expect((await host.http(new URL('/2009-04-04/meta-data/hostname', overHttp.bootfile_url).href)).text).toBe(
      host.name,
    );
    expect((await host.udhcpc()).ip).toBe('192.0.2.111');
  });

  test('an unknown machine gets a pool address and nothing to boot, renews it, and moves when the range does', async () => {
    const spec = { ...lan6, address: SERVER, assignAddress: true };
    await site.serve('lan6', { ...spec, dhcp: { mode: 'managed', leaseTime: '4s' } });
    const host = await site.addHost();
    const client = await host.dhclient6(as6.uefi);
    const [, address] = await client.said(/^event BOUND6 (2001:db8::1[\da-f]{3})$/m);
    await client.said(new RegExp(`^event RENEW6 ${address}$`, 'm'));
    expect(client.output).not.toContain('bootfile_url');
    expect(await site.notes(host.mac)).toContain('no Hardware record has this MAC');

    await site.serve('lan6', { ...spec, dhcp: { mode: 'managed', range: '2001:db8::a0,2001:db8::a3' } });
    await client.said(/^event \w+ 2001:db8::a0$/m);
    await client.stop();
    expect(await site.leases('lan6')).toContainEqual(
      expect.objectContaining({ address: '2001:db8::a0', mac: host.mac }),
    );
  });

  test('a client whose MAC cannot be found is leased an address by its DUID, and given the loader that asks again', async () => {
    const host = await site.addHost();
    await host.net.ip('address flush dev eth0', addAddress('fe80::1234/64', 'eth0'));
    const lease = await host.lease6(`${as6.uefi} send dhcp6.client-id 00:02:00:00:00:09:01:02;`);
    expect(lease.bootfile_url).toBe(`tftp://[${SERVER}]/x86_64/boot.efi`);
    expect(await site.leases('lan6')).toContainEqual(expect.objectContaining({ mac: 'duid-0002000000090102' }));
  });

  test('a routed subnet is served through dhcrelay, once its Network lists that relay', async () => {
    const router = await site.addHost('lan0', '2001:db8::fe/64');
    await site.addLan('rack0');
    await site.plug(router.net, 'rack0', 'eth1');
    await router.net.ip(addAddress('2001:db8:2::1/64', 'eth1'));
    await site.net.ip('route add 2001:db8:2::/64 via 2001:db8::fe');
    await router.net
      .start(['dhcrelay', '-6', '-d', '--no-pid', '-I', '-l', 'eth1', '-u', `${SERVER}%eth0`])
      .said(/Sending on.*eth1/);
    const host = await site.addHost('rack0');
    await site.register(host, { address: '2001:db8:2::17/64' });
    const client = await host.dhclient6(as6.uefi);
    await expect.poll(() => site.notes(host.name)).toContain('lists the relay 2001:db8:2::1');

    await site.serve('rack', { cidr: '2001:db8:2::/64', relays: ['2001:db8:2::1'], dhcp: { mode: 'managed' } });
    await client.said(/^event BOUND6 2001:db8:2::17$/m).finally(client.stop);
    expect(client.output).toContain(`bootfile_url=tftp://[${SERVER}]/52-54-00-00-00-`);
  });
});

describe('external', () => {
  let router: Host;
  beforeAll(async () => {
    await site.addLan('office0', '2001:db8:5::1/64');
    await site.serve('office', { cidr: '2001:db8:5::/64', interface: 'office0', dhcp: { mode: 'external' } });
    router = await site.addHost('office0', '2001:db8:5::fe/64');
  });

  const servers = {
    dnsmasq: (config: string) => router.dnsmasq('2001:db8:5::10,2001:db8:5::20', `dhcp-duid=1,0102\n${config}`),
    async kea(config: string) {
      const file = await router.file(
        'kea6.conf',
        `{"Dhcp6": {"interfaces-config": {"interfaces": ["eth0"]}, "lease-database": {"type": "memfile", "persist": false},
          "server-id": {"type": "LL", "persist": false},
          "subnet6": [{"id": 1, "subnet": "2001:db8:5::/64", "interface": "eth0", "pools": [{"pool": "2001:db8:5::30 - 2001:db8:5::40"}]}],
          ${config}}}`,
      );
      const env = { KEA_PIDFILE_DIR: site.server.directory, KEA_LOCKFILE_DIR: 'none' };
      return router.net.start(['kea-dhcp6', '-c', file], { env });
    },
    async isc(config: string) {
      const whole = config.replace(/^subnet6 .*/m, '$&\nrange6 2001:db8:5::50 2001:db8:5::60;');
      const files = ['-cf', await router.file('dhcpd6.conf', whole), '-lf', await router.file('dhcpd6.leases', '')];
      return router.net.start(['dhcpd', '-6', '-d', '--no-pid', ...files, 'eth0']);
    },
  };

  test.each(['dnsmasq', 'kea', 'isc'] as const)('the settings for %s lead each firmware to Ingot', async (name) => {
    const host = await site.addHost('office0');
    await site.register(host);
    const server = await servers[name]((await site.server.cli(['network', 'config', 'office', '--for', name])).stdout);
    const lease = (client: string) =>
      host.lease6(client).catch((error) => Promise.reject(new Error(`${error.message}\n${server.output}`)));
    try {
      expect((await tftpUrl(host, (await lease(as6.uefi)).bootfile_url)).content.equals(bootFiles['snponly.efi'])).toBe(
        true,
      );
      expect(await lease(as6.http)).toMatchObject({
        vendor: expect.stringMatching(HTTP_CLIENT),
        bootfile_url: expect.stringMatching(/^http:.*boot\.efi$/),
      });
      expect((await host.http((await lease(as6.ipxe)).bootfile_url)).text).toMatch(/^#!ipxe\n.*chain /s);
    } finally {
      await server.stop();
    }
    expect(await site.notes(host.name)).toContain('sent snponly.efi');
  });
});

describe('the codec', () => {
  const bytes = (maxLength: number) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));
  const options = fc.array(fc.tuple(fc.constantFrom(1, 2, 3, 5, 15, 18, 61, 79), bytes(60)), { maxLength: 6 });
  const hop = fc.record({
    count: fc.nat(255),
    link: fc.constant('2001:db8::2'),
    peer: fc.constantFrom('fe80::1', 'fe80::5054:ff:fe00:1'),
    options,
  });
  const message = fc.record({
    type: fc.constantFrom(Type.solicit, Type.reply),
    xid: fc.nat(0xffffff),
    options,
    hops: fc.array(hop, { maxLength: 8 }),
  });

  test('reads what it writes', () => {
    fc.assert(
      fc.property(message, (sent) => void expect(decode(encode(sent))).toEqual(sent)),
      { seed: 6 },
    );
  });

  test('no packet, however cut or changed, makes it or its readers throw', () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 });
    const check = fc.property(message, damage, fc.nat(), (sent, changes, cut) => {
      const data = encode(sent);
      for (const [at, value] of changes) data[at % data.length] = value;
      const read = decode(cut % 2 ? data : data.subarray(0, cut % data.length));
      if (typeof read === 'string') return;
      expect(macOf(read, 'fe80::1') ?? '00:00:00:00:00:00').toMatch(/^(\w\w:){5}\w\w$/);
      associationOf(read);
      netbootClientOf(read);
    });
    fc.assert(check, { seed: 6, numRuns: 3000 });
  });

  test('a MAC comes from the relay, then from the link-local address, then from the DUID', () => {
    const hex = (text: string) => Buffer.from(text, 'hex');
    const request: Message = { type: Type.solicit, xid: 1, options: [[1, hex('00030001525400000003')]], hops: [] };
    const relay = { count: 0, link: '2001:db8::2', peer: 'fe80::5054:ff:fe00:2', options: [] };
    expect(macOf({ ...request, hops: [{ ...relay, options: [[79, hex('0001525400000001')]] }] }, 'fe80::9')).toBe(
      '52:54:00:00:00:01',
    );
    expect(macOf({ ...request, hops: [relay] }, 'fe80::9')).toBe('52:54:00:00:00:02');
    expect(macOf(request, 'fe80::9')).toBe('52:54:00:00:00:03');
  });
});
