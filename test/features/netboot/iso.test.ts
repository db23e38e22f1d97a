import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { makeIso } from '../../../src/features/netboot/iso/image.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { TestServer } from '../../support/server.ts';
import { addNode, QUICK } from '../lifecycle/site.ts';
import { eventsOf, hardware, newMac } from '../lifecycle/support.ts';
import { bootFiles, writeBootImage } from './support/site.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK });
  await writeBootImage(server.dataDir);
  // The ISO needs only its subnet and the server's address. This host has neither, so no port is opened.
  const spec = { cidr: '192.0.2.0/24', interface: 'absent0', address: '192.0.2.1', dhcp: { mode: 'external' } };
  await server.apply([{ kind: 'Network', metadata: { name: 'static' }, spec }]);
});
afterAll(() => server?.stop());

const nic = (address: string, more: object = {}) => ({ interfaces: [{ mac: newMac(), address, ...more }] });
const work = (name: string) =>
  server.apply([{ kind: 'Workflow', metadata: { name }, spec: { template: 'hello', hardware: name } }]);
const statusOf = async (name: string) => (await server.ok('GET', `/workflows/${name}`)).status;

async function mediaNode(name: string, address: string) {
  const node = await addNode(server, name, { ...nic(address), netboot: { virtualMedia: true } });
  onTestFinished(() => node.close());
  node.bmc.download = async (url) => ((await fetch(url)).ok ? 'copy' : Promise.reject());
  return node;
}

test("`hardware iso` saves a disc that holds the machine's address, and writes over nothing", async () => {
  const port = { name: 'eth0', mac: newMac() };
  const tagged = { name: 'prod', vlan: { id: 20, link: 'eth0' }, address: '192.0.2.11/24', gateway: '192.0.2.254' };
  await server.apply([hardware('stick', { interfaces: [port, tagged] })]);
  const file = join(server.directory, 'stick.iso');
  await expect.poll(async () => (await server.cli(['hardware', 'iso', 'stick', '-f', file])).code).toBe(0);

  const [, esp] = JSON.parse(await run('sfdisk', ['--json', file])).partitiontable.partitions;
  const script = await run('mtype', ['-i', `${file}@@${esp.start * 512}`, '::autoexec.ipxe']);
  expect(script).toMatch(
    new RegExp(`${port.mac}.*--tag 20 .*/ip 192.0.2.11\n.*/gateway 192.0.2.254\n.*http://\\S+/iso.ipxe`, 's'),
  );
  expect(await run('xorriso', ['-indev', file, '-report_el_torito', 'plain'])).toMatch(/ BIOS .* UEFI /s);
  const fromEsp = async (path: string) => {
    await run('mcopy', ['-n', '-i', `${file}@@${esp.start * 512}`, `::${path}`, `${file}.part`]);
    return readFile(`${file}.part`);
  };
  expect((await fromEsp('EFI/BOOT/BOOTX64.EFI')).equals(bootFiles['snp.efi'])).toBe(true);
  expect(script).toContain('--filename \\EFI\\ingot\\ipxe.efi');
  expect((await fromEsp('EFI/ingot/ipxe.efi')).equals(bootFiles['snponly.efi'])).toBe(true);
  expect(String(await fromEsp('EFI/ingot/autoexec.ipxe'))).not.toContain('sanboot');

  await writeFile(file, 'precious');
  expect((await server.cli(['hardware', 'iso', 'stick', '-f', file])).stderr).toContain('exists already');
  expect(await readFile(file, 'utf8')).toBe('precious');
});

test.each([
  ['no address on a Network', nic('203.0.113.5/24'), 'has no static address on any Network'],
  ['no boot image', { ...nic('192.0.2.12/24'), arch: 'aarch64' }, 'ingot os build --arch aarch64'],
])('a machine with %s gets no ISO, and the reason', async (_, spec, reason) => {
  await server.apply([hardware('lacking', spec)]);
  const { code, stderr } = await server.cli(['hardware', 'iso', 'lacking', '-f', join(server.directory, 'none.iso')]);
  expect([code, stderr]).toEqual([1, expect.stringContaining(reason)]);
});

test('virtualMedia is refused without Redfish or a static address', async () => {
  const record = hardware('bare', { bmc: { address: 'ipmi://192.0.2.200' }, netboot: { virtualMedia: true } });
  await expect(server.apply([record])).rejects.toThrow(/needs a Redfish BMC.*static address/s);
});

test('equal contents give equal bytes at another time', async () => {
  const contents = {
    esp: { 'EFI/BOOT/BOOTAA64.EFI': bootFiles['shim.efi'], 'grub/grub.cfg': 'exit' },
    disc: { a: 'b' },
  };
  const first = await makeIso(contents);
  // FAT counts in two seconds.
  await sleep(2100);
  expect((await makeIso(contents)).equals(first)).toBe(true);
});

test('the ISO goes in for a workflow, stays until the agent is up, can be read in pieces, and comes out', async () => {
  const node = await mediaNode('mounted', '192.0.2.13/24');
  node.netboots = false;
  await work('mounted');
  await expect.poll(() => node.commands).toEqual(['insert', 'boot cd', 'on']);
  await expect
    .poll(async () => (await server.ok('GET', '/hardware/mounted/explain')).summary)
    .toContain('was given its ISO');

  const { url } = node.bmc.chassis.disc;
  const whole = Buffer.from(await (await fetch(url)).arrayBuffer());
  const piece = await fetch(url, { headers: { range: 'bytes=32769-32773' } });
  expect([piece.status, piece.headers.get('content-range'), await piece.text()]).toEqual([
    206,
    `bytes 32769-32773/${whole.length}`,
    'CD001',
  ]);
  expect((await fetch(url, { headers: { range: `bytes=${whole.length}-` } })).status).toBe(416);
  expect((await fetch(url.replace(/[^/]+$/, 'mounted.iso'))).status).toBe(404);
  expect(node.commands).not.toContain('eject');

  node.startAgent();
  await expect.poll(() => eventsOf(server, 'mounted')).toContain('media-ejected');
  expect([(await statusOf('mounted')).state, node.bmc.chassis.disc]).toEqual(['success', undefined]);
});

test('a BMC that cannot read the ISO fails the workflow, and the machine is not started', async () => {
  const node = await mediaNode('cut-off', '192.0.2.14/24');
  node.bmc.download = () => Promise.reject();
  await work('cut-off');
  await expect
    .poll(() => statusOf('cut-off'))
    .toMatchObject({ state: 'failed', message: expect.stringContaining('cannot read http://') });
  expect(node.commands).toEqual([]);
});
