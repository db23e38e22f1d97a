import { afterAll, beforeAll, expect, test } from 'vitest';
import { Option, Type } from '../../../src/features/netboot/dhcp/packet.ts';
import { AGENT } from '../../support/processes.ts';
import { as, type Host } from './support/host.ts';
import { dhcpRequest, pxeOptions } from './support/packets.ts';
import { Site } from './support/site.ts';

let site: Site;
let onlooker: Host;
beforeAll(async () => {
  site = await Site.withLan();
  onlooker = await site.addHost('lan0', '192.0.2.200/24');
});
afterAll(() => site?.close());

const statusOf = async ({ name }: Host) => (await site.client.request('GET', `/hardware/${name}`)).status;

async function booted() {
  const host = await site.addHost();
  await site.register(host);
  const { ip } = await host.udhcpc(as.uefi);
  await expect.poll(() => statusOf(host)).toMatchObject({ address: ip, firmware: 'uefi' });
  return host;
}

/** What is learnt is stored in order. So once a later machine's boot shows, all that came before it would too. */
async function unchangedBy(host: Host, look: () => Promise<unknown>) {
  const before = await statusOf(host);
  await look();
  await booted();
  expect(await statusOf(host)).toEqual(before);
}

test("another host's requests for a machine's files change nothing, and the timeline names that host", async () => {
  const host = await booted();
  await site.work(host);
  await unchangedBy(host, async () => {
    for (const file of ['boot.ipxe', 'boot.cfg', 'iso.ipxe', 'iso.cfg', 'vmlinuz', 'failed'])
      for (const flags of [[], ['--head']]) await onlooker.http(site.bootUrl(host, file, 'bios'), flags);
    await onlooker.tftp('192.0.2.1', `${host.mac.replaceAll(':', '-')}/x86_64/ipxe.kpxe`);
  });
  const notes = (await site.notes(host.name)).split('\n').filter((note) => /^(script|kernel|boot-file) /.test(note));
  expect(notes.length).toBeGreaterThan(5);
  for (const note of notes) expect(note).toContain('192.0.2.200');
});

test('a request from the machine itself does not replace its firmware either', async () => {
  const host = await booted();
  await unchangedBy(host, () => host.http(site.bootUrl(host, 'boot.ipxe', 'bios')));
});

test('an offer that is never taken teaches nothing', async () => {
  const host = await booted();
  const discover = dhcpRequest(Type.discover, host.mac, { options: pxeOptions(0) });
  await unchangedBy(host, () => onlooker.send([discover], { from: 68, to: '255.255.255.255', port: 67, replies: 1 }));
});

test("beside another DHCP server, an address is learnt from the machine's own acts alone", async () => {
  await site.addLan('lan1', '198.51.100.1/24');
  await site.serve('beside', { cidr: '198.51.100.0/24', interface: 'lan1', dhcp: { mode: 'proxy' } });
  const host = await site.addHost('lan1', '198.51.100.20/24');
  await site.register(host);
  const ask = (...options: [number, Buffer][]) =>
    host.send([dhcpRequest(Type.request, host.mac, { options })], { from: 68, to: '255.255.255.255', port: 67 });
  const wish: [number, Buffer] = [Option.requestedAddress, Buffer.of(198, 51, 100, 99)];
  await unchangedBy(host, () => ask(wish));
  await ask(wish, [Option.serverId, Buffer.of(198, 51, 100, 2)]);
  await expect.poll(() => statusOf(host)).toMatchObject({ address: '198.51.100.99' });

  await host.http(site.bootUrl(host, 'boot.ipxe', 'bios', '198.51.100.1'));
  await expect.poll(() => statusOf(host)).toMatchObject({ address: '198.51.100.20', firmware: 'bios' });
});

test('where Ingot sees no DHCP, an agent tells its address by connecting', async () => {
  await site.addLan('lan2', '203.0.113.1/24');
  await site.serve('external', { cidr: '203.0.113.0/24', interface: 'lan2', dhcp: { mode: 'external' } });
  const host = await site.addHost('lan2', '203.0.113.20/24');
  await site.register(host);
  const env = await site.client.request('POST', `/hardware/${host.name}/agent-env`);
  const INGOT_AGENT_SERVER = env.INGOT_AGENT_SERVER.replace(/.*:/, '203.0.113.1:');
  host.net.start([process.execPath, AGENT], { env: { ...env, INGOT_AGENT_SERVER } });
  await expect.poll(() => statusOf(host)).toMatchObject({ address: '203.0.113.20' });
});
