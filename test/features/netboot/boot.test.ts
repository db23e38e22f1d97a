import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { encode } from '../../../src/features/netboot/tftp/packet.ts';
import { as } from './support/host.ts';
import { bootFiles, Site } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.withLan();
});
afterAll(() => site?.close());

async function machine(netboot?: object) {
  const host = await site.addHost();
  await site.register(host, {}, { netboot });
  return host;
}

describe('the boot decision', () => {
  test.each([
    ['uefi', 'snponly.efi'],
    ['bios', 'undionly.kpxe'],
  ] as const)('a %s machine with work gets iPXE, a script and the kernel', async (firmware, loader) => {
    const host = await machine();
    await site.work(host);
    const lease = await host.udhcpc(as[firmware]);
    expect(lease).toMatchObject({ siaddr: '192.0.2.1', hostname: host.name });
    expect((await host.tftp(lease.siaddr, lease.boot_file)).content.equals(bootFiles[loader])).toBe(true);
    await expect
      .poll(() => site.client.request('GET', `/hardware/${host.name}`))
      .toMatchObject({ status: { address: lease.ip, firmware } });

    const { text } = await host.http((await host.udhcpc(as.ipxe)).boot_file);
    expect(text).toMatch(/^#!ipxe\n.*ingot\.server=192\.0\.2\.1:\d+ .*ingot\.token=\S+/s);
    const [kernel, initrd] = [...text.matchAll(/^(?:kernel|initrd) (\S+)/gm)].map(([, url]) => url);
    expect((await host.http(kernel)).content.equals(bootFiles.vmlinuz)).toBe(true);
    expect((await host.http(initrd)).content.equals(bootFiles['initrd.img'])).toBe(true);
  });

  test('with netboot off, no route leads into the installer, although a workflow waits', async () => {
    const host = await machine();
    await site.work(host);
    const before = await host.udhcpc(as.uefi);
    await site.register(host, {}, { netboot: { enabled: false } });

    for (const client of [as.bios, as.uefi, as.http, as.ipxe])
      expect((await host.udhcpc(client)).boot_file).toBeUndefined();
    for (const path of [before.boot_file, 'x86_64/boot.efi'])
      expect((await host.tftp('192.0.2.1', path)).output).toContain('netboot-disabled');
    for (const script of ['boot.ipxe', 'boot.cfg', 'iso.ipxe', 'iso.cfg'])
      expect((await host.http(site.bootUrl(host, script))).text).toMatch(/^(?!.*token).*going on to the disk/s);
    for (const loader of ['boot.efi', 'grubx64.efi'])
      expect((await host.http(site.bootUrl(host, loader, ''))).text).toContain('netboot-disabled');
    for (const file of ['vmlinuz', 'initrd.img']) expect((await host.http(site.bootUrl(host, file))).status).toBe(404);
  });

  test('a machine with no work falls through to its disk in the way that its record says', async () => {
    const host = await machine();
    const ending = async (firmware: string) =>
      (await host.http(site.bootUrl(host, 'boot.ipxe', firmware))).text.trim().split('\n').slice(2);
    await host.udhcpc();
    expect(await ending('bios')).toEqual(['sanboot --no-describe --drive 0x80 ||', 'exit']);
    const uefi = await ending('uefi');
    expect(uefi[0]).toMatch(/--uuid \S+IngotPartition\S+ --filename \S+IngotLoader/);
    // A disk's default loader may run shim's fallback, so it comes after the shims of that disk and before the next disk.
    expect(uefi.join('\n')).toMatch(/0x80 --filename \\EFI\\ubuntu\\shimx64\.efi .*0x80 \|\|\n[^\n]*0x81/s);
    expect(uefi.slice(-2)).toEqual(['sanboot --no-describe --drive 0 ||', 'exit 1']);

    await site.register(host, {}, { netboot: { fallThrough: 'exit' } });
    expect([await ending('bios'), await ending('uefi')]).toEqual([['exit'], ['exit 1']]);

    await site.register(host, {}, { netboot: { fallThrough: 'no-offer' } });
    for (const client of [as.bios, as.uefi]) expect((await host.udhcpc(client)).boot_file).toBeUndefined();
    await site.work(host);
    expect((await host.udhcpc(as.bios)).boot_file).toMatch(/ipxe\.kpxe$/);
  });

  test('a machine that has done its work through a second NIC goes to its disk at every later netboot', async () => {
    const host = await site.addHost();
    await site.register(host, {}, { interfaces: [{ mac: '52:54:00:00:ee:02' }, { mac: host.mac }] });
    const tasks = [{ name: 'only', actions: [{ name: 'leave', uses: 'reboot' }] }];
    await site.apply({ kind: 'Template', metadata: { name: 'leave' }, spec: { tasks } });
    await site.work(host, { template: 'leave', hardware: '52:54:00:00:ee:02' });
    const netboot = async () => (await host.http((await host.udhcpc(as.ipxe)).boot_file)).text;
    const script = await netboot();
    expect((await site.startAgent(host, script).exited).output).toContain('"leave" done');
    for (const _ of [1, 2, 3]) expect(await netboot()).toMatch(/^(?!.*token).*sanboot/s);
  });

  test("a machine's own script or URL runs until it has work; its kernel arguments and VLAN reach the agent", async () => {
    const host = await machine({ script: '#!ipxe\necho <mine> && shell\n' });
    const script = async () => (await host.http(site.bootUrl(host, 'boot.ipxe'))).text;
    await host.udhcpc();
    expect(await script()).toBe('#!ipxe\necho <mine> && shell\n');

    const netboot = {
      scriptUrl: 'http://192.0.2.9/a?b=c&d',
      vlan: 30,
      kernelArgs: ['console=ttyS1,9600', 'nomodeset'],
    };
    await site.register(host, {}, { netboot });
    expect(await script()).toBe('#!ipxe\nchain --replace http://192.0.2.9/a?b=c&d\n');
    await site.work(host);
    expect(await script()).toMatch(/ ingot\.vlan=30 .* console=ttyS1,9600 nomodeset \|\|/);
    expect(await script()).not.toContain('ttyS0');
  });

  test.each(['a b', 'a\nshell', 'a=$(x)', 'a||shell', 'ingot.server=x', 'a=b\\'])(
    'the kernel argument %j is refused',
    (argument) =>
      expect(
        site.register({ name: 'odd', mac: '52:54:00:00:ee:01' }, {}, { netboot: { kernelArgs: [argument] } }),
      ).rejects.toMatchObject({ problems: [{ field: 'spec.netboot.kernelArgs[0]' }] }),
  );

  test('a machine boots through any of its NICs, however their MACs were spelt', async () => {
    const host = await site.addHost();
    const interfaces = [{ mac: 'AA-BB-CC-00-00-01' }, { mac: host.mac.replaceAll(':', '').toUpperCase() }];
    await site.register(host, {}, { interfaces });
    await site.work(host, { hardware: 'aabb.cc00.0001' });
    expect((await host.http((await host.udhcpc(as.ipxe)).boot_file)).text).toContain(`ingot.mac=${host.mac}`);
  });

  test('a client on no Network gets no script, and so no credential', async () => {
    await site.addLan('other0', '203.0.113.1/24');
    const [known, stranger] = [await machine(), await site.addHost('other0', '203.0.113.2/24')];
    await site.work(known);
    const { status, text } = await stranger.http(site.bootUrl(known, 'boot.ipxe', 'uefi', '203.0.113.1'));
    expect([status, JSON.parse(text).message]).toEqual([403, '203.0.113.2 is on no Network']);
  });
});

describe('TFTP', () => {
  test.each([[[]], [['--option', 'blksize 1468', '--option', 'tsize enable']]])(
    'atftp %j gets the whole file over a link that loses packets both ways',
    async (options) => {
      const host = await machine();
      const { boot_file, ip } = await host.udhcpc(as.bios);
      await host.net.filter('meta l4proto udp numgen inc mod 40 == 3 drop');
      const heal = await site.net.filter(`ip saddr ${ip} meta l4proto udp numgen inc mod 45 == 7 drop`);
      const file = await host.file('download');
      await host.net.run(['atftp', ...options, '-g', '-r', boot_file, '-l', file, '192.0.2.1']).finally(heal);
      expect((await readFile(file)).equals(bootFiles['undionly.kpxe'])).toBe(true);
    },
  );

  test('only the options that were asked for are acknowledged, and a block fits one frame', async () => {
    const host = await machine();
    const { boot_file } = await host.udhcpc(as.uefi);
    const options = new Map(Object.entries({ BLKSIZE: '65464', windowsize: '4' }));
    const request = encode({ type: 'read', path: boot_file, mode: 'octet', options });
    const [reply] = await host.send([request], { to: '192.0.2.1', port: 69, replies: 1 });
    expect(reply.data.toString('latin1')).toBe('\0\x06blksize\x001468\0');
  });

  test('nothing but the loaders can be read, by TFTP or HTTP, and nothing can be written', async () => {
    const host = await machine();
    await site.work(host);
    await host.udhcpc();
    const token = join(site.server.dataDir, 'admin.token');
    for (const path of ['../../admin.token', token, 'x86_64/../../admin.token', 'x86_64/manifest.json']) {
      expect((await host.tftp('192.0.2.1', path)).output).toContain('no-such-file');
      expect((await host.http(site.bootUrl(host, encodeURIComponent(path)))).status).toBe(404);
    }
    const put = ['tftp', '-m', 'binary', '192.0.2.1', '-c', 'put', await host.file('upload', 'x'), 'x86_64/boot.efi'];
    expect((await host.net.start(put).exited).output).toContain('Error code 2');
  });
});
