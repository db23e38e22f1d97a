import { afterAll, beforeAll, expect, test } from 'vitest';
import { until } from '../../src/apps/lab/until.ts';
import { Option, Type, typeOf } from '../../src/features/netboot/dhcp/packet.ts';
import type { Host } from '../features/netboot/support/host.ts';
import { dhcpReply, dhcpRequest, pxeOptions } from '../features/netboot/support/packets.ts';
import { bootFiles, Site, writeBootImage } from '../features/netboot/support/site.ts';
import { hardware } from '../support/records.ts';
import { rowsOf, type Terminal, terminal } from './cli.ts';

const [INGOT, SITE] = ['192.0.2.1', '192.0.2.53'];
const RACKS = ['198.51.100', '203.0.113'];
const network = (subnet: string, index: number) => `apiVersion: ingot/v1
kind: Network
metadata: { name: rack-${index} }
spec: { cidr: ${subnet}.0/24, relays: [${subnet}.1], dhcp: { mode: proxy } }
`;

let site: Site;
let ingot: Terminal;
beforeAll(async () => {
  site = await Site.start();
  ingot = terminal(site.server);
  await site.addLan('core', `${INGOT}/24`);
  const [router, dhcp] = [await site.addHost('core', '192.0.2.254/24'), await site.addHost('core', `${SITE}/24`)];
  await router.net.run(['sh', '-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward']);
  for (const [index, subnet] of RACKS.entries()) {
    await site.addLan(`rack${index}`);
    await site.plug(router.net, `rack${index}`, `down${index}`);
    await router.net.ip(`address add ${subnet}.1/24 broadcast + dev down${index}`);
    for (const { net } of [site, dhcp]) await net.ip(`route add ${subnet}.0/24 via 192.0.2.254`);
  }
  const [first, second] = RACKS.map((subnet) => `${subnet}.100,${subnet}.150,255.255.255.0`);
  await dhcp.dnsmasq(first, `dhcp-range=${second}`);
  await router.net
    .start(`dhcrelay -d -4 --no-pid -iu eth0 -id down0 -id down1 ${SITE} ${INGOT}`.split(' '))
    .said(/fallback/);

  await ingot.save('racks.yaml', RACKS.map(network).join('---\n'));
  await ingot.run('apply -f racks.yaml');
  const served = async () => rowsOf(await ingot.run('network list')).every(({ served }) => served === 'yes');
  await until('both racks to be served', 60, async () => (await served()) || undefined, 100);
});
afterAll(() => site?.close());

async function register({ name, mac }: Host, arch: string) {
  await ingot.save('node.json', JSON.stringify(hardware(name, { arch, interfaces: [{ mac }] })));
  await ingot.run('hardware push --file node.json');
}

const discover = (mac: string, options = [], xid = 7) =>
  dhcpRequest(Type.discover, mac, { broadcast: true, options, xid });
const broadcast = async (host: Host, packets: Buffer[], replies: number) =>
  (await host.send(packets, { from: 68, to: '255.255.255.255', port: 67, replies })).map(dhcpReply);

test('doctor names the boot image that an arm64 machine lacks', async () => {
  await register({ name: 'arm', mac: '52:54:00:00:aa:64' }, 'aarch64');
  expect((await ingot.attempt('doctor')).stdout).toMatch(/boot-files +failed .*ingot os build --arch aarch64/);
  await writeBootImage(site.server.dataDir, 'aarch64');
  await ingot.run('doctor');
});

test.each([
  ['BIOS', 0, 0, 'x86_64', 'undionly.kpxe'],
  ['UEFI', 1, 7, 'x86_64', 'snponly.efi'],
  ['arm64', 0, 11, 'aarch64', 'snponly.efi'],
])("%s firmware in rack %i gets the site's address and Ingot's boot file", async (_, rack, code, arch, loader) => {
  const host = await site.addHost(`rack${rack}`);
  await register(host, arch);
  await ingot.run(`workflow create -t hello -r ${host.name}`);
  const lease = await host.udhcpc();
  expect(lease).toMatchObject({ serverid: SITE, ip: expect.stringContaining(RACKS[rack]) });

  const offers = await broadcast(host, [discover(host.mac, pxeOptions(code))], 2);
  const offer = offers.find(({ options }) => String(options.get(Option.vendorClass)) === 'PXEClient');
  expect(offer).toMatchObject({ yiaddr: '0.0.0.0', siaddr: INGOT });
  // Firmware then asks the proxy itself, past the relay.
  const request = dhcpRequest(Type.request, host.mac, { ciaddr: lease.ip, options: pxeOptions(code) });
  const [ack] = (await host.send([request], { from: 68, to: INGOT, port: 4011, replies: 1 })).map(dhcpReply);
  expect([typeOf(ack), ack.file]).toEqual([Type.ack, expect.stringContaining(arch)]);
  expect((await host.tftp(ack.siaddr, ack.file)).content.equals(bootFiles[loader])).toBe(true);
});

test('other machines get no offer from Ingot, and the operator can see why', async () => {
  const host = await site.addHost('rack1');
  await register(host, 'x86_64');
  await host.udhcpc();
  const [stranger, printer] = ['52:54:00:00:bb:01', '52:54:00:00:bb:02'];
  const packets = [discover(stranger, pxeOptions(7), 1), discover(printer, [], 2), discover(host.mac, [], 3)];
  // The site's server answers all four. Had Ingot answered one before the last, that would be among the five.
  const replies = await broadcast(host, [...packets, discover(host.mac, pxeOptions(7), 4)], 5);
  expect(replies.filter(({ yiaddr }) => yiaddr === '0.0.0.0').map(({ xid }) => xid)).toEqual([4]);
  await expect
    .poll(async () => rowsOf(await ingot.run('network seen --unknown')).find(({ mac }) => mac === stranger))
    .toMatchObject({ network: 'rack-1', message: expect.stringContaining('no Hardware record has this MAC') });
});
