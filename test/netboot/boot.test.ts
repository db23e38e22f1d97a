import { afterAll, beforeAll, expect, test } from 'vitest';
import { as } from './support/host.ts';
import { bootFiles, Site } from './support/site.ts';

let site: Site;
beforeAll(async () => {
  site = await Site.start();
  await site.addLan('lan0', '192.0.2.1/24');
  await site.serve('lan', { cidr: '192.0.2.0/24', interface: 'lan0', dhcp: { mode: 'managed' } });
});
afterAll(() => site.close());

test('a machine with work gets its address, iPXE, a script and the kernel', async () => {
  const host = await site.addHost('lan0');
  await site.register(host, { address: '192.0.2.201/24' });
  await site.work(host);

  const lease = await host.udhcpc(as.uefi);
  expect(lease).toMatchObject({ ip: '192.0.2.201', mask: '24', siaddr: '192.0.2.1', hostname: host.name });
  expect((await host.tftp(lease.siaddr, lease.boot_file)).content.equals(bootFiles['snponly.efi'])).toBe(true);
  const { text } = await host.http((await host.udhcpc(as.ipxe)).boot_file);
  expect(text).toMatch(/^#!ipxe\n.*ingot\.server=192\.0\.2\.1:\d+ .*ingot\.token=\S+/s);
  const [kernel, initrd] = [...text.matchAll(/^(?:kernel|initrd) (\S+)/gm)].map(([, url]) => url);
  expect((await host.http(kernel)).content.equals(bootFiles.vmlinuz)).toBe(true);
  expect((await host.http(initrd)).content.equals(bootFiles['initrd.img'])).toBe(true);

  await expect.poll(() => site.explain(host.name)).toMatchObject({ reached: 'kernel', expected: 'agent' });
  const { stdout } = await site.server.cli(['hardware', 'explain', host.mac]);
  expect(stdout).toMatch(/agent never connected.*Try: .*boot-file +sent snponly\.efi/s);
  expect((await site.server.cli(['network', 'leases', 'lan'])).stdout).toMatch(/192\.0\.2\.201 .*node-1 +bound/);
  expect((await site.server.cli(['network', 'list'])).stdout).toMatch(
    /lan .*192\.0\.2\.10,192\.0\.2\.100 +0 of 91 +yes/,
  );
});
