import { expect, test } from 'vitest';
import { resourceOf, withoutImport } from '../../../src/integrations/tinkerbell/hardware/view.ts';
import { hardware } from '../../support/records.ts';
import { applyFiles, newMac, resource, useServer } from './support.ts';

const server = useServer();
const FIELDS = { tftp_server_name: '192.0.2.5', boot_file_name: 'nvos.bin' };
const FILE = { server: '192.0.2.5', name: 'nvos.bin' };

const nic = (mac: string, fields: object = {}, netboot?: object) => ({ dhcp: { mac, ...fields }, netboot });
const apply = (name: string, ...interfaces: object[]) =>
  applyFiles(server(), { 'hardware.json': resource('Hardware', name, { interfaces }) });
const specOf = async (name: string) => (await server().ok('GET', `/hardware/${name}`)).spec;
const recordOf = async (name: string) => ({ id: '', name, labels: {}, spec: await specOf(name) });
const fieldsIn = (record) =>
  resourceOf(record).spec.interfaces.map(({ dhcp }) => [dhcp.tftp_server_name, dhcp.boot_file_name]);
const NONE = [undefined, undefined];

test("each interface's fields become that port's boot file, and go with the next file that lacks them", async () => {
  const macs = [newMac(), newMac(), newMac()];
  const second = { ...FIELDS, boot_file_name: 'other.bin' };
  const { warnings } = await apply('leaf', nic(macs[0]), nic(macs[1], FIELDS), nic(macs[2], second));
  expect(warnings.join()).not.toMatch(/boot_file_name|tftp_server_name/);
  expect((await specOf('leaf')).netboot.bootFiles).toEqual([
    { ...FILE, mac: macs[1] },
    { ...FILE, name: 'other.bin', mac: macs[2] },
  ]);
  await apply('leaf', ...macs.map((mac) => nic(mac)));
  expect((await specOf('leaf')).netboot).toBeUndefined();
});

test('as in Tinkerbell, the file goes before an iPXE script, and allowPXE does not stop it', async () => {
  const ipxe = { url: 'http://192.0.2.5/boot.ipxe' };
  const scripted = await apply('scripted', nic(newMac(), FIELDS, { allowPXE: true, ipxe }));
  expect(scripted.warnings.join()).toContain('boot_file_name comes first');
  const off = await apply('off', nic(newMac(), FIELDS, { allowPXE: false }));
  expect(off.warnings.join()).toContain('it does not stop boot_file_name');
  for (const name of ['scripted', 'off'])
    expect((await specOf(name)).netboot).toEqual({ bootFiles: [expect.objectContaining(FILE)] });
});

test.each([
  [{ tftp_server_name: '192.0.2.5' }, 'tftp_server_name: is not honoured: the interface has no boot_file_name'],
  [{ boot_file_name: 'a' }, 'boot_file_name: is not honoured: for Ingot tftp_server_name is required'],
  [{ ...FIELDS, boot_file_name: 'a b' }, 'boot_file_name: is not honoured: for Ingot it must be a path or a URL'],
])('%j is applied with a warning and no boot file', async (fields, warning) => {
  expect((await apply('half', nic('52:54:00:ee:aa:01', fields))).warnings.join()).toContain(warning);
  expect((await specOf('half')).netboot).toBeUndefined();
});

test("templates see a record's own boot files and later edits of imported ones, and a project's see none", async () => {
  const mac = newMac();
  await apply('edited', nic(mac, FIELDS), nic(newMac()));
  const netboot = { bootFiles: [{ ...FILE, name: 'newer.bin', mac }] };
  await server().apply([{ apiVersion: 'ingot/v1', kind: 'Hardware', metadata: { name: 'edited' }, spec: { netboot } }]);
  expect(fieldsIn(await recordOf('edited'))).toEqual([['192.0.2.5', 'newer.bin'], NONE]);
  expect(fieldsIn(withoutImport(await recordOf('edited')))).toEqual([NONE, NONE]);
  const native = hardware('native');
  await server().apply([{ ...native, spec: { ...native.spec, netboot: { bootFiles: [FILE] } } }]);
  expect(fieldsIn(await recordOf('native'))).toEqual([['192.0.2.5', 'nvos.bin']]);
});

test('a record that was imported when the fields had no effect keeps them, and has no boot file until it is applied again', async () => {
  const port = nic(newMac(), FIELDS);
  await apply('earlier', port);
  await server().sql("update hardware set spec = spec::jsonb - 'netboot' where name = 'earlier'");
  expect(fieldsIn(await recordOf('earlier'))).toEqual([['192.0.2.5', 'nvos.bin']]);
  await server().apply([await server().ok('GET', '/hardware/earlier')]);
  expect((await specOf('earlier')).netboot).toBeUndefined();
  await apply('earlier', port);
  expect((await specOf('earlier')).netboot.bootFiles).toMatchObject([FILE]);
});
