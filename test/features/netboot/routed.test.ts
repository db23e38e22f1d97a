import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { addressBytes, addressOption, Option, Type, typeOf } from '../../../src/features/netboot/dhcp/packet.ts';
import type { Host } from './support/host.ts';
import { dhcpReply, dhcpRequest, pxeOptions } from './support/packets.ts';
import { addAddress, bootFiles, Site } from './support/site.ts';

const [SERVER, LEAF] = ['192.0.2.1', '192.0.2.2'];
const [SERVER6, LEAF6] = ['2001:db8::1', '2001:db8::2'];

let site: Site;
let router: Host;
beforeAll(async () => {
  site = await Site.start();
  await site.addLan('core0', `${SERVER}/24`);
  router = await site.addHost('core0', `${LEAF}/24`);
  await router.net.ip(addAddress(`${LEAF6}/64`, 'eth0'));
  await router.net.run(['sh', '-c', 'cd /proc/sys/net; echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding']);
  await site.net.ip(
    addAddress(`${SERVER6}/64`, 'core0'),
    `route add 198.18.0.0/16 via ${LEAF}`,
    `route add 2001:db8:1::/48 via ${LEAF6}`,
  );
});
afterAll(() => site?.close());

/** A LAN behind the router, which is 198.18.N.1 there. */
async function rack(number: number) {
  const lan = `rack${number}`;
  await site.addLan(lan);
  await site.plug(router.net, lan, lan);
  await router.net.ip(addAddress(`198.18.${number}.1/24`, lan));
  return lan;
}

describe('a relay that serves several subnets from one address', () => {
  beforeAll(async () => {
    for (const number of [1, 2]) {
      const spec = { cidr: `198.18.${number}.0/24`, relays: [LEAF], gateway: `198.18.${number}.1` };
      await site.serve(await rack(number), { ...spec, dhcp: { mode: 'managed' } });
    }
  });

  const relayed = (type: number, mac: string, options: [number, Buffer][]) =>
    dhcpRequest(type, mac, { giaddr: LEAF, options });
  const ask = async (...packets: Buffer[]) =>
    dhcpReply((await router.send(packets, { from: 67, to: SERVER, port: 67, replies: 1 }))[0]);
  const option82 = (addresses: Record<number, string>): [number, Buffer] => [
    Option.relayInformation,
    Buffer.concat([
      // A circuit id whose bytes look like a link selection.
      Buffer.of(1, 6, 5, 4, 203, 0, 113, 1),
      ...Object.entries(addresses).flatMap(([code, address]) => [Buffer.of(Number(code), 4), addressBytes(address)]),
    ]),
  ];

  test("behind dhcrelay's link selection, each machine gets an address on its own subnet", async () => {
    const relay = router.net.start(`dhcrelay -d -4 --no-pid -U eth0 -id rack1 -id rack2 ${SERVER}`.split(' '));
    await relay.said(/fallback/);
    const hosts = [await site.addHost('rack1'), await site.addHost('rack2')];
    expect(await Promise.all(hosts.map((host) => host.udhcpc())).finally(relay.stop)).toMatchObject([
      { ip: '198.18.1.10', router: '198.18.1.1' },
      { ip: '198.18.2.10', router: '198.18.2.1' },
    ]);
  });

  test('a relay may stand in as the server, and the boot file still comes from Ingot', async () => {
    const machine = { name: 'evpn', mac: '52:54:00:00:bb:01' };
    await site.register(machine, { address: '198.18.2.200/24' });
    const options = [option82({ 5: '198.18.2.0', 11: '198.18.2.1' }), ...pxeOptions(7)];
    const offer = await ask(relayed(Type.discover, machine.mac, options));
    expect([addressOption(offer, Option.serverId), offer.siaddr]).toEqual(['198.18.2.1', SERVER]);
    options.push([Option.serverId, addressBytes('198.18.2.1')], [Option.requestedAddress, addressBytes(offer.yiaddr)]);
    const ack = await ask(relayed(Type.request, machine.mac, options));
    expect([typeOf(ack), ack.yiaddr, addressOption(ack, Option.serverId)]).toEqual([
      Type.ack,
      '198.18.2.200',
      '198.18.2.1',
    ]);
  });

  test('option 118 selects a subnet and is echoed, and link selection overrules it', async () => {
    const subnet: [number, Buffer] = [Option.subnetSelection, addressBytes('198.18.1.0')];
    const offer = await ask(relayed(Type.discover, '52:54:00:00:bb:02', [subnet]));
    expect(offer.yiaddr).toMatch(/^198\.18\.1\./);
    expect(addressOption(offer, Option.subnetSelection)).toBe('198.18.1.0');
    const both = await ask(relayed(Type.discover, '52:54:00:00:bb:03', [subnet, option82({ 5: '198.18.2.1' })]));
    expect(both.yiaddr).toMatch(/^198\.18\.2\./);
  });

  test('a request for another subnet, or for none, or from an unlisted relay gets no address', async () => {
    const link = (address: string) => [option82({ 5: address })];
    const macs = ['52:54:00:00:bb:04', '52:54:00:00:bb:05', '52:54:00:00:bb:06'];
    const packets = [
      relayed(Type.discover, macs[0], link('198.18.9.1')),
      relayed(Type.discover, macs[1], []),
      dhcpRequest(Type.discover, macs[2], { giaddr: '198.18.1.1', options: link('198.18.1.1') }),
    ];
    await router.send(packets, { from: 67, to: SERVER, port: 67 });
    for (const mac of macs) await expect.poll(() => site.notes(mac)).toMatch(/^dhcp unknown-relay: .*$/);
    expect(await site.notes(macs[0])).toContain(`lists the relay ${LEAF} for the subnet of 198.18.9.1`);
  });

  test("a relay's address inside one subnet cannot be listed for another", async () => {
    const network = (name: string, cidr: string) =>
      site.apply({
        kind: 'Network',
        metadata: { name },
        spec: { cidr, relays: ['198.18.7.1'], dhcp: { mode: 'managed' } },
      });
    await network('seven', '198.18.7.0/24');
    await expect(network('eight', '198.18.8.0/24')).rejects.toThrow('198.18.7.1 is a relay of the network seven');
  });
});

describe('TFTP', () => {
  /** With atftp, asking for blocks as large as UEFI firmware does. */
  async function download(host: Host, server: string) {
    const file = await host.file('download', '');
    const options = ['--option', 'blksize 1468', '--trace', '-g', '-r', 'x86_64/boot.efi', '-l', file];
    const client = host.net.start(['atftp', ...options, server]);
    const blockSize = Number((await client.said(/received OACK <blksize: (\d+)/))[1]);
    const isWhole = async () => (await client.exited) && (await readFile(file)).equals(bootFiles['snponly.efi']);
    return { client, blockSize, isWhole };
  }

  /** Drops packets above a size, and all fragments, with no ICMP. */
  const dropAbove = ({ net }: Host, bytes: number) =>
    net.run(
      ['nft', '-f', '-'],
      `table inet narrow { chain only { type filter hook prerouting priority -500; meta length > ${bytes} counter drop
        ip frag-off & 0x3fff != 0 drop; exthdr frag exists drop; }; }`,
    );

  let hosts = 20;
  async function routedHost(mtu: number) {
    const [address, address6] = [`198.18.3.${++hosts}`, `2001:db8:1::${hosts}`];
    const host = await site.addHost('rack3', `${address}/24`);
    await host.net.ip(
      'route replace default via 198.18.3.1',
      addAddress(`${address6}/64`, 'eth0'),
      'route add default via 2001:db8:1::1',
    );
    await router.net.ip(`link set rack3 mtu ${mtu}`);
    await site.register(host, { addresses: [`${address}/24`, `${address6}/64`] });
    return host;
  }

  beforeAll(async () => {
    await router.net.ip(addAddress('2001:db8:1::1/64', await rack(3)));
    await site.serve('far', { cidr: '198.18.3.0/24', dhcp: { mode: 'external' } });
    await site.serve('far6', { cidr: '2001:db8:1::/64', dhcp: { mode: 'external' } });
  });

  test.each([SERVER, SERVER6])(
    'the first transfer from %s crosses a 1420-byte path, in no fragments',
    async (server) => {
      const host = await routedHost(1420);
      await dropAbove(host, 1420);
      expect(await (await download(host, server)).isWhole()).toBe(true);
    },
  );

  test('a path that is narrower still is crossed in fragments, and the next time in smaller blocks', async () => {
    const host = await routedHost(1000);
    expect(await (await download(host, SERVER)).isWhole()).toBe(true);
    const second = await download(host, SERVER);
    expect([second.blockSize, await second.isWhole()]).toEqual([968, true]);
  });

  test("on an attached network, blocks fit the Network's MTU, and shrink for a client that large ones do not reach", async () => {
    await site.addLan('overlay0', '198.19.0.1/24');
    await site.serve('overlay', {
      cidr: '198.19.0.0/24',
      interface: 'overlay0',
      mtu: 1450,
      dhcp: { mode: 'external' },
    });
    const host = await site.addHost('overlay0', '198.19.0.2/24');
    await site.register(host);
    await dropAbove(host, 1420);
    const first = await download(host, '198.19.0.1');
    expect(first.blockSize).toBe(1418);
    await expect.poll(() => host.net.run(['nft', 'list', 'ruleset'])).toMatch(/packets [2-9]/);
    first.client.child.kill('SIGKILL');
    // The server learns that the client has gone from the first block that is not dropped.
    await host.net.run(['nft', 'delete', 'table', 'inet', 'narrow']);
    await expect.poll(() => site.notes(host.name)).toContain('if its path drops blocks of 1418 bytes');
    await dropAbove(host, 1420);
    const second = await download(host, '198.19.0.1');
    expect([second.blockSize, await second.isWhole()]).toEqual([512, true]);
  });
});
