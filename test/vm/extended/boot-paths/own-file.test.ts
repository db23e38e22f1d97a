import { copyFile, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { bootDirectory } from '../../../../worker-agent/os/build.ts';
import { Namespace } from '../../../features/netboot/support/namespace.ts';
import { useLab } from '../../support.ts';
import { machineIn, timelineOf } from './support.ts';

const FILES = '192.0.2.254';
const bootFiles = [{ name: 'site/loader.efi', server: FILES }];

const lab = useLab();
let files: Namespace;
let tftp: ReturnType<Namespace['start']>;
beforeAll(async () => {
  const root = join(lab().directory, 'tftp');
  await mkdir(join(root, 'site'), { recursive: true });
  await copyFile(join(bootDirectory(lab().server.dataDir, 'x86_64'), 'snponly.efi'), join(root, 'site/loader.efi'));
  files = await Namespace.create();
  await lab().network.ip(`link add files master lab0 up type veth peer name eth0 netns ${files.pid}`);
  await files.ip(`address add ${FILES}/24 broadcast + dev eth0`, 'link set eth0 up');
  tftp = files.start(['dnsmasq', '-d', '-C/dev/null', '-p0', '--enable-tftp', `--tftp-root=${root}`]);
  await lab().startServer();
});
afterAll(() => files?.close());

test('32-bit U-Boot, which Ingot has no loader for, fetches its own file', async () => {
  const machine = await machineIn(lab(), { arch: 'aarch64', memoryMiB: 256, nics: ['e1000'] });
  await lab().register(machine, { netboot: { bootFiles } });
  machine.powerOn(['-cpu', 'cortex-a15', '-machine', 'highmem=off', '-bios', '/usr/lib/u-boot/qemu_arm/u-boot.bin']);
  await expect.poll(() => machine.console, { timeout: 60_000, interval: 50 }).toContain('Hit any key');
  machine.type('');
  await expect.poll(() => machine.console, { timeout: 60_000 }).toContain('=> ');
  machine.type('dhcp');
  await machine.waitForConsole('Bytes transferred', 60);
  expect(tftp.output).toContain(`site/loader.efi to ${machine.address}`);
  expect(await timelineOf(lab(), machine)).toContain('was told its own boot file');
});

test("through a proxy, UEFI firmware loads the site's own iPXE, which goes on to the agent", async () => {
  await lab().apply('Network', 'lab', { cidr: '192.0.2.0/24', interface: 'lab0', dhcp: { mode: 'proxy' } });
  const range = '--dhcp-range=192.0.2.200,192.0.2.220';
  files.start(['dnsmasq', '-d', '-C/dev/null', '-p0', '--no-ping', '--leasefile-ro', range]);
  const machine = await machineIn(lab(), { firmware: 'uefi' });
  const interfaces = [{ mac: machine.hardware.nics[0].mac }];
  await lab().register(machine, { interfaces, netboot: { bootFiles, bootFilesStartAgent: true } });
  await lab().apply('Workflow', 'hello', { template: 'hello', hardware: machine.name });
  machine.powerOn();
  await machine.waitForConsole('Ingot: starting the agent', 120);
  await lab().ingot(['workflow', 'wait', 'hello', '--timeout', '4m']);
  expect(tftp.output).toMatch(/site\/loader\.efi to 192\.0\.2\.2[0-2]\d/);
  expect(await timelineOf(lab(), machine)).toMatch(/confirmed its own boot file.*sent vmlinuz/s);
});
