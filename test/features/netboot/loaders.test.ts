import { afterAll, beforeAll, expect, test } from 'vitest';
import { as } from './support/host.ts';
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
  await expect.poll(() => summaryOf(host)).toMatch(/fetched a signed loader.*os build --refresh/);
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
  expect((await host.http(site.bootUrl(host, 'boot.ipxe').replace('x86_64', 'aarch64'))).text).toContain(
    'console=ttyAMA0',
  );
});
