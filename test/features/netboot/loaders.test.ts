import { afterAll, beforeAll, expect, test } from 'vitest';
import { Type } from '../../../src/features/netboot/dhcp/packet.ts';
import { as } from './support/host.ts';
import { dhcpReply, dhcpRequest, pxeOptions } from './support/packets.ts';
import { bootFiles, Site, writeBootImage } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.withLan();
});
afterAll(() => site?.close());

async function machine(spec: object = {}) {
  const host = await site.addHost();
  await site.register(host, {}, spec);
  await site.work(host);
  return host;
}

const summaryOf = async ({ name }: { name: string }) =>
  JSON.stringify(await site.explain(name), ['summary', 'causes', 'remedy']);

test('firmware that boots over HTTP is given a URL, and may ask for its size first', async () => {
  const host = await machine();
  const lease = await host.udhcpc(as.http);
  expect(lease.vendor).toBe('HTTPClient');
  expect(await summaryOf(host)).toContain('never asked for the boot file over HTTP');

  const { text } = await host.http(lease.boot_file, ['--head']);
  expect(text).toMatch(/Content-Type: application\/efi/);
  expect(text).toContain(`Content-Length: ${bootFiles['snponly.efi'].length}`);
  expect((await host.http(site.bootUrl(host, 'vmlinuz'), ['--head'])).text).toContain('Content-Length: 300000');
  expect((await host.http(site.bootUrl(host, 'boot.cfg'), ['--head'])).status).toBe(200);
  expect(await site.notes(host.name)).not.toMatch(/^(boot-file|script|kernel) /m);
  expect((await host.http(lease.boot_file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
  await expect.poll(() => site.notes(host.name)).toContain('boot-file sent');
});

test('with secureBoot, UEFI firmware gets shim, GRUB and a script in which no argument is syntax', async () => {
  const host = await machine({ netboot: { secureBoot: true, kernelArgs: ['a=b;reboot', 'c=(d)*'] } });
  const { boot_file } = await host.udhcpc(as.uefi);
  const beside = (name: string) => host.tftp('192.0.2.1', boot_file.replace(/[^/]+$/, `/${name}`));
  expect((await host.tftp('192.0.2.1', boot_file)).content.equals(bootFiles['shim.efi'])).toBe(true);
  expect((await beside('revocations_sku.efi')).output).toContain('no-such-file');
  await expect.poll(() => summaryOf(host)).toMatch(/fetched a signed loader.*os build --refresh.*latestShim/);
  expect((await beside('grubx64.efi')).content.equals(bootFiles['grub.efi'])).toBe(true);
  expect(String((await host.tftp('192.0.2.1', '/grub/grub.cfg')).content)).toMatch(
    /\(http,192\.0\.2\.1:\d+\)\/netboot/,
  );
  expect((await host.http(site.bootUrl(host, 'boot.cfg'))).text).toMatch(
    / 'ingot\.token=\S+' .* 'a=b;reboot' 'c=\(d\)\*'; then/,
  );
  expect(
    (await host.tftp('192.0.2.1', (await host.udhcpc(as.bios)).boot_file)).content.equals(bootFiles['undionly.kpxe']),
  ).toBe(true);
});

test("a Network's secureBoot is the default, also behind a path with no MAC, but not for a machine with an iPXE script", async () => {
  await site.addLan('secure0', '198.51.100.1/24');
  await site.serve('secure', {
    cidr: '198.51.100.0/24',
    interface: 'secure0',
    secureBoot: true,
    dhcp: { mode: 'managed' },
  });
  const host = await site.addHost('secure0');
  await host.udhcpc();
  const loaderWith = async (netboot: object) => {
    await site.register(host, {}, { netboot });
    const { content } = await host.tftp('198.51.100.1', 'x86_64/boot.efi');
    return Object.entries(bootFiles).find(([, bytes]) => bytes.equals(content))?.[0];
  };
  expect(await loaderWith({})).toBe('shim.efi');
  expect(await loaderWith({ latestShim: true, fallThrough: 'sanboot' })).toBe('shim-latest.efi');
  // That shim would keep the installed system's own from judging its kernel.
  expect(await loaderWith({ latestShim: true })).toBeUndefined();
  const script = await host.http(site.bootUrl(host, 'boot.cfg').replace('192.0.2.1', '198.51.100.1'));
  expect(script.text).toMatch(/going on to the disk.*\nexit\n$/);
  expect(await loaderWith({ secureBoot: false })).toBe('snponly.efi');
  expect(await loaderWith({ scriptUrl: 'http://192.0.2.9/menu' })).toBe('snponly.efi');
  await expect(loaderWith({ secureBoot: true, scriptUrl: 'http://192.0.2.9/menu' })).rejects.toThrow(
    'iPXE is not signed',
  );
});

test('an arm64 machine with no boot image is told the command, and boots once there is one', async () => {
  const host = await machine({ arch: 'aarch64' });
  expect((await host.udhcpc(as.arm64)).boot_file).toBeUndefined();
  expect(await site.notes(host.name)).toMatch(/dhcp no-boot-image: .*"ingot os build --arch aarch64"/);
  await writeBootImage(site.server.dataDir, 'aarch64');
  expect((await host.udhcpc(as.arm64)).boot_file).toMatch(/aarch64\/boot\.efi$/);
  expect((await host.http(site.bootUrl(host, 'boot.ipxe').replace('x86_64', 'aarch64'))).text).toMatch(
    /^kernel \S+aarch64\S+ (?!.*console=)/m,
  );
});

test('the latest shim is never sent in place of a missing older one', async () => {
  await writeBootImage(site.server.dataDir, 'aarch64', 'shim');
  const host = await machine({ arch: 'aarch64', netboot: { secureBoot: true } });
  expect((await host.udhcpc(as.arm64)).boot_file).toBeUndefined();
  expect(await site.notes(host.name)).toMatch(/no-boot-image: .*Debian 11, or set netboot.latestShim/);

  await site.register(host, {}, { arch: 'aarch64', netboot: { secureBoot: true, latestShim: true } });
  const { boot_file } = await host.udhcpc(as.arm64);
  expect((await host.tftp('192.0.2.1', boot_file)).content.equals(bootFiles['shim-latest.efi'])).toBe(true);
  expect((await host.http(site.bootUrl(host, 'boot.cfg').replace('x86_64', 'aarch64'))).text).toContain('linux ');
});

test('the one shim of an image that 0.1.0 built counts as the latest', async () => {
  await writeBootImage(site.server.dataDir, 'aarch64', 'latestShim');
  const host = await machine({ arch: 'aarch64', netboot: { secureBoot: true } });
  expect((await host.udhcpc(as.arm64)).boot_file).toBeUndefined();
  expect(await site.notes(host.name)).toMatch(/no-boot-image: .*"ingot os build --arch aarch64"/);

  await site.register(host, {}, { arch: 'aarch64', netboot: { secureBoot: true, latestShim: true } });
  const { boot_file } = await host.udhcpc(as.arm64);
  expect((await host.tftp('192.0.2.1', boot_file)).content.equals(bootFiles['shim.efi'])).toBe(true);
});

const U_BOOT = ['-V', 'U-Boot.armv8', '-x', '93:0016', '-x', '94:010000'];

test('U-Boot is offered iPXE, and the files that it tries first are no fault', async () => {
  await writeBootImage(site.server.dataDir, 'aarch64');
  const host = await machine({ arch: 'aarch64' });
  const { boot_file } = await host.udhcpc(U_BOOT);
  expect((await host.tftp('192.0.2.1', boot_file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
  const menu = boot_file.replace('boot.efi', 'pxelinux.cfg/default-arm');
  for (const path of [menu, 'boot.scr.uimg', 'dtb/rockchip/rk3399-rockpro64.dtb', 'C0000265.img'])
    expect((await host.tftp('192.0.2.1', path)).output).toContain('no-such-file');
  expect(await site.notes(host.name)).toContain('iPXE for U-Boot');
  await expect.poll(() => summaryOf(host)).toContain('fetched iPXE');
});

test('explain knows that U-Boot ignores a proxy, also when it asks as UEFI', async () => {
  await writeBootImage(site.server.dataDir, 'aarch64');
  await site.addLan('proxy0', '203.0.113.1/24');
  await site.serve('proxy', { cidr: '203.0.113.0/24', interface: 'proxy0', dhcp: { mode: 'proxy' } });
  const host = await site.addHost('proxy0', '203.0.113.9/24');
  await site.register(host, {}, { arch: 'aarch64' });
  await site.work(host);
  const options: [number, Buffer][] = [...pxeOptions(11), [94, Buffer.of(1, 0, 0)]];
  const packet = dhcpRequest(Type.discover, host.mac, { options });
  const [reply] = await host.send([packet], { from: 68, to: '255.255.255.255', port: 67, replies: 1 });
  // One that was built to listen to a proxy reads only these two fields.
  expect(dhcpReply(reply)).toMatchObject({ siaddr: '203.0.113.1', file: expect.stringMatching(/aarch64\/boot\.efi$/) });
  await expect.poll(() => summaryOf(host)).toMatch(/netboots from U-Boot.*ingot network config proxy/);
});
