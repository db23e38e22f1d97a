import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Option, Type, typeOf } from '../../../src/features/netboot/dhcp/packet.ts';
import { as, type Host } from './support/host.ts';
import { dhcpReply, dhcpRequest, pxeOptions } from './support/packets.ts';
import { bootFiles, Site } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.withLan('proxy');
});
afterAll(() => site?.close());

describe('proxy mode', () => {
  test("firmware is offered a boot file and no address; it gets that from the site's server", async () => {
    const [router, host] = [await site.addHost('lan0', '192.0.2.254/24'), await site.addHost()];
    await site.register(host);
    await site.work(host);
    const dnsmasq = await router.dnsmasq('192.0.2.200,192.0.2.220');
    const lease = await host.udhcpc();
    await dnsmasq.stop();
    expect(lease.serverid).toBe('192.0.2.254');

    const ask = async (type: number, architecture: number, to: string, port: number) => {
      const packet = dhcpRequest(type, host.mac, { options: pxeOptions(architecture) });
      const [reply] = await host.send([packet], { from: 68, to, port, replies: 1 });
      expect(reply.sender).toBe(`192.0.2.1:${port}`);
      return dhcpReply(reply);
    };
    const bios = await ask(Type.discover, 0, '255.255.255.255', 67);
    const uefi = await ask(Type.discover, 7, '255.255.255.255', 67);
    const confirmed = await ask(Type.request, 7, '192.0.2.1', 4011);
    for (const reply of [bios, uefi, confirmed]) {
      expect(reply).toMatchObject({ yiaddr: '0.0.0.0', siaddr: '192.0.2.1' });
      expect(String(reply.options.get(Option.vendorClass))).toBe('PXEClient');
    }
    expect([bios, uefi].map(({ options }) => options.has(Option.vendorSpecific))).toEqual([true, false]);
    expect(typeOf(confirmed)).toBe(Type.ack);
    expect((await host.tftp('192.0.2.1', confirmed.file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
    const options: [number, Buffer][] = [[Option.vendorClass, Buffer.from('HTTPClient:Arch:00016')]];
    const [reply] = await host.send([dhcpRequest(Type.discover, host.mac, { options })], {
      from: 68,
      to: '255.255.255.255',
      port: 67,
      replies: 1,
    });
    expect(String(dhcpReply(reply).options.get(Option.vendorClass))).toBe('HTTPClient');
    expect((await host.http(dhcpReply(reply).file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
    expect(await site.leases('lan')).toEqual([]);
  });

  test('machines that are not ours, or not netbooting, get no offer', async () => {
    const host = await site.addHost('lan0', '192.0.2.230/24');
    await site.register(host);
    const packets = [
      dhcpRequest(Type.discover, '52:54:00:00:bb:01', { xid: 1, options: pxeOptions(7) }),
      dhcpRequest(Type.discover, host.mac, { xid: 2 }),
      dhcpRequest(Type.discover, host.mac, { xid: 3, options: pxeOptions(7) }),
    ];
    const [first] = await host.send(packets, { from: 68, to: '192.0.2.1', port: 67, replies: 1 });
    expect(dhcpReply(first).xid).toBe(3);
    expect(await site.notes('52:54:00:00:bb:01')).toContain('no Hardware record has this MAC');
    expect(await site.notes(host.mac)).toContain('did not ask to netboot');
  });
});

describe('external mode', () => {
  let router: Host;
  beforeAll(async () => {
    await site.addLan('office0', '198.51.100.1/24');
    await site.serve('office', { cidr: '198.51.100.0/24', interface: 'office0', dhcp: { mode: 'external' } });
    router = await site.addHost('office0', '198.51.100.254/24');
  });

  test.each(['dnsmasq', 'kea', 'isc'] as const)('the settings for %s lead each firmware to Ingot', async (name) => {
    const host = await site.addHost('office0');
    await site.register(host);
    const { stdout } = await site.server.cli(['network', 'config', 'office', '--for', name]);
    const server = await router.siteDhcp(name, stdout);
    const fetched = async (client: string[]) => {
      const lease = await host.udhcpc(client);
      return (await host.tftp(lease.siaddr, lease.boot_file)).content;
    };
    expect((await fetched(as.bios)).equals(bootFiles['undionly.kpxe'])).toBe(true);
    expect((await fetched(as.uefi)).equals(bootFiles['snponly.efi'])).toBe(true);
    expect((await host.http((await host.udhcpc(as.ipxe)).boot_file)).text).toMatch(/^#!ipxe\n.*chain /s);
    const overHttp = await host.udhcpc(as.http);
    expect(overHttp.vendor).toBe('HTTPClient');
    expect((await host.http(overHttp.boot_file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
    expect((await host.udhcpc(as.arm64)).boot_file).toBe('aarch64/boot.efi');
    expect((await host.udhcpc()).boot_file).toBeUndefined();
    await server.stop();
    await expect.poll(() => site.notes(host.name)).toContain('sent snponly.efi');
  });

  test('Ingot opens no DHCP port there', async () => {
    expect((await site.net.run(['ss', '-Hlun'])).match(/(?<=office0:)\d+/g)).toEqual(['69']);
  });
});
