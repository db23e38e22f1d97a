import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { addressBytes, Option, Type, typeOf } from '../../../src/features/netboot/dhcp/packet.ts';
import { as, type Host } from './support/host.ts';
import { dhcpReply, dhcpRequest, pxeOptions } from './support/packets.ts';
import { bootFiles, Site } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.withLan('managed', {
    gateway: '192.0.2.254',
    nameservers: ['192.0.2.53', '192.0.2.54'],
    ntpServers: ['192.0.2.123'],
    domain: 'rack.example',
    dhcp: { mode: 'managed', options: [{ code: 26, uint16: 9000 }] },
  });
});
afterAll(() => site?.close());

/** A Network on a LAN of its own, 198.18.N.0/24. */
let lans = 0;
async function ownLan(dhcp: (net: string) => object) {
  const [name, net] = [`own${++lans}`, `198.18.${lans}`];
  await site.addLan(name, `${net}.1/24`);
  const spec = { cidr: `${net}.0/24`, interface: name, dhcp: { mode: 'managed', ...dhcp(net) } };
  await site.serve(name, spec);
  return { name, net, spec };
}

describe('an attached network', () => {
  test("udhcpc gets a pool address with the Network's settings, and the same one again", async () => {
    const host = await site.addHost();
    const lease = await host.udhcpc();
    expect(lease).toMatchObject({
      ...{ ip: '192.0.2.10', mask: '24', router: '192.0.2.254', dns: '192.0.2.53 192.0.2.54' },
      ...{ ntpsrv: '192.0.2.123', domain: 'rack.example', mtu: '9000', lease: '3600', serverid: '192.0.2.1' },
    });
    expect((await host.udhcpc()).ip).toBe(lease.ip);
    const [list, leases] = await Promise.all(
      [['list'], ['leases', 'lan']].map((args) => site.server.cli(['network', ...args])),
    );
    expect(list.stdout).toMatch(/lan .* managed +192\.0\.2\.10,192\.0\.2\.100 +1 of 91 +yes/);
    expect(leases.stdout).toMatch(new RegExp(`192.0.2.10 +${host.mac} +- +bound +pool`));
  });

  test("a Hardware record's address goes to that machine alone, even from inside the pool", async () => {
    const { name, net } = await ownLan((net) => ({ range: `${net}.10,${net}.11` }));
    const [known, other] = [await site.addHost(name), await site.addHost(name)];
    await site.register(known, { address: `${net}.10/24`, gateway: `${net}.2` });
    expect((await other.udhcpc(['-r', `${net}.10`])).ip).toBe(`${net}.11`);
    expect(await known.udhcpc()).toMatchObject({ ip: `${net}.10`, router: `${net}.2`, hostname: known.name });
    expect((await site.network(name)).status.pool).toEqual({ size: 2, used: 2, free: 0 });
  });

  test('dhclient renews, is refused once the range has moved, and takes a new address', async () => {
    const { name, net, spec } = await ownLan(() => ({ leaseTime: '4s' }));
    const host = await site.addHost(name);
    const client = await host.dhclient();
    await client.said(new RegExp(`event BOUND ${net}.10\n[^]*event RENEW ${net}.10\n`));
    await site.serve(name, { ...spec, dhcp: { mode: 'managed', range: `${net}.200,${net}.210` } });
    await client.said(new RegExp(`DHCPNAK[^]*event BOUND ${net}.200\n`));
    await client.stop();
    expect((await site.explain(host.mac)).summary).not.toContain('has none from Ingot');
  });

  test('an address that dhclient releases is free again', async () => {
    const { name } = await ownLan(() => ({}));
    const host = await site.addHost(name);
    const client = await host.dhclient();
    await client.said(/bound to/);
    await client.stop();
    expect(await site.leases(name)).toHaveLength(1);
    await (await host.dhclient(['-r'])).exited;
    await expect.poll(() => site.leases(name)).toEqual([]);
  });

  test('a host with its own address gets settings for an INFORM, and a NAK for an address from elsewhere', async () => {
    const host = await site.addHost('lan0', '192.0.2.222/24');
    const ask = async (packet: Buffer) =>
      dhcpReply((await host.send([packet], { from: 68, to: '192.0.2.1', port: 67, replies: 1 }))[0]);
    const settings = await ask(dhcpRequest(Type.inform, host.mac, { ciaddr: '192.0.2.222' }));
    expect([settings.yiaddr, settings.options.has(Option.leaseTime)]).toEqual(['0.0.0.0', false]);
    expect(settings.options.get(Option.router)).toEqual(addressBytes('192.0.2.254'));
    const options = [[Option.requestedAddress, addressBytes('203.0.113.5')]];
    expect(typeOf(await ask(dhcpRequest(Type.request, host.mac, { options })))).toBe(Type.nak);
  });

  test('sockets are open on the interfaces of Networks only, and go with the Network', async () => {
    await site.addLan('bare0', '198.19.0.1/24');
    const sockets = () => site.net.run(['ss', '-Hlun']);
    expect(await sockets()).not.toMatch(/bare0|198\.19\.|(\*|0\.0\.0\.0):6[79]/);
    await site.serve('bare', { cidr: '198.19.0.0/24', interface: 'bare0', dhcp: { mode: 'managed' } });
    expect(await sockets()).toContain('198.19.0.1%bare0:67');
    await site.client.request('DELETE', '/networks/bare');
    await expect.poll(sockets).not.toContain('bare0');
  });
});

describe('a routed network', () => {
  let router: Host;
  beforeAll(async () => {
    await site.addLan('core0', '198.51.100.1/24');
    await site.addLan('rack0');
    router = await site.addHost('core0', '198.51.100.2/24');
    await site.plug(router.net, 'rack0', 'eth1');
    await router.net.ip('address add 203.0.113.1/24 broadcast + dev eth1');
    await router.net.run(['sh', '-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward']);
    await site.net.ip('address add 198.51.100.9/24 dev core0', 'route add 203.0.113.0/24 via 198.51.100.2');
    const spec = { cidr: '203.0.113.0/24', relays: ['203.0.113.1'], gateway: '203.0.113.1', dhcp: { mode: 'managed' } };
    await site.serve('rack', spec);
  });

  test('a machine behind dhcrelay gets its subnet, and boots from the address that the relay asked', async () => {
    const host = await site.addHost('rack0');
    await site.register(host);
    await site.work(host);
    const relay = router.net.start('dhcrelay -d -4 --no-pid -a -iu eth0 -id eth1 198.51.100.9'.split(' '));
    await relay.said(/fallback/);
    const lease = await host.udhcpc(as.uefi);
    expect(lease).toMatchObject({ ip: '203.0.113.10', router: '203.0.113.1', serverid: '198.51.100.9' });
    expect((await host.tftp(lease.siaddr, lease.boot_file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
    expect((await host.http((await host.udhcpc(as.ipxe)).boot_file)).text).toContain('ingot.server=198.51.100.9:');
    await relay.stop();

    const renewal = dhcpRequest(Type.request, host.mac, { ciaddr: lease.ip });
    const [reply] = await host.send([renewal], { from: 68, to: lease.serverid, port: 67, replies: 1 });
    expect([reply.sender, typeOf(dhcpReply(reply))]).toEqual(['198.51.100.9:67', Type.ack]);
  });

  test('only a listed relay is answered, on port 67 and with option 82 last; the others are listed with the reason', async () => {
    const circuit = Buffer.from('\x01\x04ge-7');
    const via = (giaddr: string, mac: string) =>
      dhcpRequest(Type.discover, mac, { giaddr, options: [[Option.relayInformation, circuit], ...pxeOptions(7)] });
    const off = { name: 'off', mac: '52:54:00:00:aa:03' };
    await site.register(off, {}, { netboot: { enabled: false } });
    const packets = [via('198.51.100.2', '52:54:00:00:aa:01'), via('203.0.113.1', off.mac)];
    const [reply] = await router.send(packets, { from: 67, to: '198.51.100.1', port: 67, replies: 1 });
    expect([reply.sender, dhcpReply(reply).mac]).toEqual(['198.51.100.1:67', off.mac]);
    expect([...dhcpReply(reply).options].at(-1)).toEqual([Option.relayInformation, circuit]);

    await router.send([via('203.0.113.1', '52:54:00:00:aa:02')], {
      from: 67,
      to: '198.51.100.1',
      port: 67,
      replies: 1,
    });
    const { stdout } = await site.server.cli(['network', 'seen']);
    expect(stdout).toMatch(/52:54:00:00:aa:01 .* 198\.51\.100\.2 .*no Network at 198\.51\.100\.1 lists the relay/);
    expect(stdout).toMatch(/\d\dZ +52:54:00:00:aa:02 +- +rack +203\.0\.113\.1 .*no Hardware record has this MAC/);
    expect(stdout).toMatch(/52:54:00:00:aa:03 +off +rack +203\.0\.113\.1 .*netboot\.enabled set to false/);
  });
});

test('serves a network while the API listens on loopback, as it does by default', async ({ onTestFinished }) => {
  const own = await Site.withLan('managed', {}, { args: ['--api-addr', '127.0.0.1:0'] });
  onTestFinished(() => own.close());
  expect(own.server.url).toContain('127.0.0.1');
  expect((await own.network('lan')).status.served).toBe(true);
});
