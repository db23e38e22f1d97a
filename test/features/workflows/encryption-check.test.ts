import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { hardware, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { scenario } from '../../support/workflows.ts';
import { digest, diskFile } from '../../worker-agent/disk/fixtures.ts';
import { namesOf, record, statusOf } from '../jobs/support.ts';

let server: TestServer;

beforeAll(async () => {
  server = await TestServer.start();
  await server.apply(readFileSync('docs/examples/encrypted.yaml', 'utf8'));
  await server.apply([hardware('unseen')]);
});
afterAll(() => server.stop());

const params = { archive: 'http://images.example/root.tar', sshKeys: ['ssh-ed25519 AAAA'] };
const root = { path: '/', device: '/dev/mapper/root' };
const boot = { path: '/boot', partition: 1 };
const encrypt = { uses: 'encrypt', with: { name: 'root', partition: 2 } };
const fstab = (...mounts: object[]) => ({ uses: 'fstab', with: { mounts } });
const unpack = (...mounts: object[]) => ({ uses: 'unpack', with: { archive: params.archive, mounts } });
const lvm = (...members: string[]) => ({
  uses: 'lvm',
  with: { group: 'my-group', members, volumes: ['root', 'swap'].map((name) => ({ name, size: '1GiB' })) },
});
const onLvm = [
  { path: '/', device: '/dev/mapper/my--group-root' },
  { path: 'swap', device: '/dev/my-group/swap' },
];
const named = (actions: object[]) => actions.map((action, index) => ({ name: `step ${index}`, ...action }));

async function problemsOf(...actions: object[]) {
  await server.apply([template('layout', named(actions))]);
  const { status, text } = await server.api('POST', '/templates/layout/render', { hardware: 'unseen' });
  return status === 200 ? '' : text;
}

it('takes the example, LVM inside LUKS, and a plain root with encrypted data', async () => {
  await server.ok('POST', '/templates/encrypted/render', { hardware: 'unseen', params });
  expect(await problemsOf(encrypt, lvm(root.device), fstab(...onLvm, boot))).toBe('');
  const data = [
    { path: '/', partition: 1 },
    { ...root, path: '/srv' },
    { path: 'swap', partition: 3 },
  ];
  expect(await problemsOf(encrypt, fstab(...data), { uses: 'cloud-init' })).toBe('');
  expect(await problemsOf(encrypt, fstab(root, boot, { path: '/variable', partition: 3 }))).toBe('');
});

it.each([
  ['/boot would be encrypted', [fstab(root)]],
  ['/boot would be encrypted', [lvm(root.device), fstab(...onLvm)]],
  ['/boot/efi would be encrypted', [fstab({ path: '/', partition: 1 }, { ...root, path: '/boot/efi' })]],
  ["swap would hold the encrypted root's secrets", [fstab(root, boot, { path: 'swap', partition: 3 })]],
  ["/var would hold the encrypted root's secrets", [fstab(root, boot, { path: '/var', partition: 3 })]],
  ['nothing would make this system unlock', [unpack(root, boot)]],
  ['the seed would be outside', [fstab(root, boot), { uses: 'cloud-init' }]],
  ['the seed would be outside', [fstab(root, boot), { uses: 'cloud-init', with: { root: 1 } }]],
])('refuses a layout: %s', async (problem, actions) => {
  expect(await problemsOf(encrypt, ...actions)).toContain(problem);
});

it("fails before the first write on a machine that cannot encrypt, and then refuses it, also as a claim's", async () => {
  const disk = diskFile(8, 'label: gpt\n,');
  const before = digest(disk);
  const { name, agent, ended } = await scenario(server, named([{ uses: 'wipe' }, encrypt]));
  await agent([`/dev/sda=${disk}`]);
  expect(await ended()).toMatchObject({
    diskWritten: false,
    message: expect.stringContaining('could not run "step 1"'),
  });
  expect(digest(disk)).toBe(before);

  const refusal = `the last agent of ${name} found that it has no TPM 2.0`;
  await expect(server.apply([workflow('again', { template: name, hardware: name })])).rejects.toThrow(refusal);
  await server.ok('POST', `/hardware/${name}/accept`, { wipe: false });
  await expect(server.apply([record('Claim', 'any', { template: name })])).rejects.toThrow(refusal);
  const withTpm = (value: boolean) => ({ selector: { match: [{ field: 'inventory.tpm', value }] } });
  await server.apply([record('Claim', 'with', withTpm(true)), record('Claim', 'without', withTpm(false))]);
  await expect.poll(async () => namesOf((await statusOf(server, '/claims/without')).members)).toEqual([name]);
  await server.ok('DELETE', '/claims/with');

  await server.sql("update agents set version = '0.1.0'");
  await server.ok('POST', `/templates/${name}/render`, { hardware: name });
});

it('runs a workflow whose encrypt has a condition that turns out false', async () => {
  const probe = { name: 'probe', uses: 'run', with: { script: 'echo tpm=false >$INGOT_OUTPUT' } };
  const actions = [probe, ...named([{ uses: 'wipe' }, { ...encrypt, if: '{{outputs.probe.tpm}}' }])];
  const { agent, ended } = await scenario(server, actions);
  await agent([`/dev/sda=${diskFile(8)}`]);
  expect((await ended()).actions.map(({ state }) => state)).toEqual(['success', 'success', 'skipped']);
});
