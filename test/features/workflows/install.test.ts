import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { load } from 'js-yaml';
import { afterAll, afterEach, beforeAll, expect, it, onTestFinished } from 'vitest';
import { firstBoot, NewSystem } from '../../support/first-boot.ts';
import { serveFiles } from '../../support/image-server.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { scenario } from '../../support/workflows.ts';
import {
  debugfs,
  digest,
  diskFile,
  fatFile,
  MiB,
  makeExt4,
  partitionOf,
  rootTest,
  tree,
} from '../../worker-agent/disk/fixtures.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA+/= <a&b> "c"';

/** A machine with one disk, and the shipped template's way from a blank disk to the wait for its first boot. */
async function machine(name, files = {}) {
  const image = diskFile(12, 'label: gpt\nstart=1M, size=8M');
  makeExt4(image, 1, tree({ 'etc/os-release': 'ID=test\n', ...files }));
  const { url } = await serveFiles({ '/os.raw': readFileSync(image) });
  const disk = diskFile(64);
  await server.apply([hardware(name, { disks: [{ device: '/dev/sda' }] })]);
  const create = (workflow, params = {}, more = {}) =>
    server.api('POST', '/workflows', {
      metadata: { name: workflow },
      spec: {
        template: 'linux',
        hardware: name,
        params: { image: `${url}/os.raw`, sshKeys: [KEY], ...params },
        ...more,
      },
    });
  const boot = (serial = 'A1', copy = server) => copy.startAgent(name, [`/dev/sda=${disk},serial=${serial}`]);
  return {
    disk,
    url,
    create,
    boot,
    status: async () => (await server.ok('GET', `/hardware/${name}`)).status,
    async install(workflow, more = {}) {
      expect((await create(workflow, {}, more)).status).toBe(201);
      expect((await (await boot()).exited).code).toBe(0);
    },
  };
}

const statusOf = async (workflow) => (await server.ok('GET', `/workflows/${workflow}`)).status;

async function ended(workflow) {
  await expect.poll(async () => (await statusOf(workflow)).finishedAt).toBeDefined();
  return statusOf(workflow);
}

it('installs, waits for the new system to report, and then wants a confirmation', async () => {
  const node = await machine('node-01');
  await node.install('first');
  expect(load(fatFile(node.disk, 2, 'user-data'))).toEqual({ hostname: 'node-01', ssh_authorized_keys: [KEY] });
  expect(partitionOf(node.disk, 1).bytes).toBeGreaterThan(50 * MiB);
  expect(await statusOf('first')).toMatchObject({
    state: 'running',
    diskWritten: true,
    message: expect.stringContaining('to boot its operating system'),
  });
  const firstReport = fatFile(node.disk, 2, 'vendor-data');
  firstBoot(firstReport);
  expect((await ended('first')).state).toBe('success');
  expect(await node.status()).toMatchObject({
    phase: 'in-use',
    installed: { workflow: 'first', imageDigest: expect.stringMatching(/^sha256:/) },
  });

  const unconfirmed = await server.cli(['workflow', 'create', '-t', 'hello', '-r', 'node-01']);
  expect(unconfirmed).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/node-01 is installed \(by first.*--yes/s),
  });
  await node.install('second', { reinstall: true });
  // The earlier system's token says nothing of this install.
  firstBoot(firstReport);
  expect((await statusOf('second')).state).toBe('running');
  firstBoot(fatFile(node.disk, 2, 'vendor-data'), ['runcmd failed']);
  expect(await ended('second')).toMatchObject({
    state: 'failed',
    message: expect.stringContaining('cloud-init reported: runcmd failed'),
  });
});

it('hears of the first boot though the replica that ran the install is gone', async () => {
  const other = await TestServer.start({ databaseUrl: server.databaseUrl });
  onTestFinished(() => other.stop());
  const node = await machine('node-05');
  await node.create('orphaned');
  await (await node.boot('A1', other)).exited;
  await other.process.kill();
  firstBoot(fatFile(node.disk, 2, 'vendor-data'));
  expect((await ended('orphaned')).state).toBe('success');
});

it('holds up no boot while the server is dead, and reports once it is back', async () => {
  const node = await machine('node-08');
  await node.install('patient');
  await server.process.kill('SIGKILL');
  const system = new NewSystem({ systemd: false });
  system.finishCloudInit();
  const status = system.runVendorData(fatFile(node.disk, 2, 'vendor-data'));
  await server.restart();
  expect([status, (await ended('patient')).state]).toEqual([0, 'success']);
});

rootTest("gives a system with NetworkManager the profiles for its Hardware record's ports", async () => {
  const enabled = 'etc/systemd/system/multi-user.target.wants/NetworkManager.service';
  const node = await machine('node-09', { 'etc/cloud/cloud.cfg': '', [enabled]: '' });
  await node.install('keyfiles');
  const [{ mac }] = (await server.ok('GET', '/hardware/node-09')).spec.interfaces;
  const profile = '/etc/NetworkManager/system-connections/ingot-ingot-port0.nmconnection';
  expect(debugfs(node.disk, 1, `cat ${profile}`)).toContain(`mac-address=${mac}`);
  expect(fatFile(node.disk, 2, 'network-config')).toBe('config: disabled\n');
});

/** An install that waits for its report, and its system just before `runcmd`. */
async function booting(name) {
  const node = await machine(name);
  await node.install(name);
  const system = new NewSystem();
  system.runVendorData(fatFile(node.disk, 2, 'vendor-data'));
  return system;
}

// Lines as cloud-init 22.4 to 26.1 log them.
const logged = (level, text) => `2026-01-01 00:00:00,000 - main.py[${level}]: ${text}\n`;
const NEW_INSTANCE = logged('DEBUG', '[local] init will now be targeting instance id: ingot-1. new=True');
const MODULE_FAILED = logged('WARNING', "Running module ntp (<module 'cloudinit.config.cc_ntp'>) failed");
const stageFailed = (cause) =>
  logged('ERROR', `failed stage init\nTraceback (most recent call last):\n  File "main.py", line 922\n${cause}`);

it('hears of a good first boot after runcmd has restarted the machine and turned cloud-init off', async () => {
  const system = await booting('restarted');
  // The first failure is from the machine that the image was made on.
  system.log(MODULE_FAILED + NEW_INSTANCE + stageFailed('SystemExit: 1'));
  system.beginShutdown('reboot');
  system.finishCloudInit(['sys.exit(1) called']);
  system.service('ExecStart');
  system.service('ExecStop');
  expect((await statusOf('restarted')).state).toBe('running');
  system.bootAgain();
  system.service('ExecStart');
  expect([(await ended('restarted')).state, system.hasService]).toEqual(['success', false]);
});

it('hears of errors from before a restart, which cloud-init forgets', async () => {
  const [orderly, forced] = [await booting('orderly'), await booting('forced')];
  orderly.finishCloudInit(['no such package']);
  orderly.beginShutdown('reboot');
  orderly.service('ExecStop');
  const script =
    "Unexpected error while running command.\nCommand: ['/var/lib/cloud/instance/scripts/part-001']\nExit code: 3";
  forced.log(NEW_INSTANCE + MODULE_FAILED + logged('DEBUG', script) + stageFailed('RuntimeError: no'));
  for (const system of [orderly, forced]) {
    system.bootAgain();
    system.finishCloudInit();
    system.service('ExecStart');
  }
  expect(await ended('orderly')).toMatchObject({
    state: 'failed',
    message: expect.stringContaining('no such package'),
  });
  expect((await ended('forced')).message).toMatch(
    /module ntp failed; \S+part-001 exited with 3; the stage init failed/,
  );
});

it('takes a first boot that ends with no shutdown for a crash, unless its script forces a restart', async () => {
  const [crashed, asked] = [await booting('crashed'), await booting('asked')];
  writeFileSync(`${asked.root}/var/lib/cloud/instance/scripts/runcmd`, "#!/bin/sh\n'reboot' '-f'\n");
  for (const system of [crashed, asked]) {
    system.bootAgain();
    system.finishCloudInit();
    system.service('ExecStart');
  }
  expect(await ended('crashed')).toMatchObject({ state: 'failed', message: expect.stringContaining('no shutdown') });
  expect((await ended('asked')).state).toBe('success');
});

it('hears from a system that power_state switches off, and not from one whose service is only stopped', async () => {
  const system = await booting('switched-off');
  system.service('ExecStop');
  expect((await statusOf('switched-off')).state).toBe('running');
  system.finishCloudInit();
  system.beginShutdown('poweroff');
  system.service('ExecStop');
  expect([(await ended('switched-off')).state, system.hasService]).toEqual(['success', false]);
});

it('takes no first-boot report without the token of the install', async () => {
  const node = await machine('node-02');
  await node.install('guarded');
  const { id } = (await server.ok('GET', '/workflows/guarded')).metadata;
  const report = await fetch(`${server.bootUrl}/first-boot/${id}/default`, {
    method: 'POST',
    headers: { authorization: 'Bearer wrong' },
  });
  expect([report.status, (await statusOf('guarded')).state]).toEqual([401, 'running']);
});

it('tells a failure that left the old system whole from one that did not', async () => {
  const node = await machine('node-03');
  await node.install('whole');
  await server.ok('POST', '/workflows/whole/cancel');
  const before = digest(node.disk);
  await node.boot();

  await node.create('missing', { image: `${node.url}/none.raw` }, { reinstall: true });
  expect(await ended('missing')).toMatchObject({
    state: 'failed',
    diskWritten: false,
    message: expect.stringContaining('404'),
  });
  expect([digest(node.disk), (await node.status()).installed.damagedBy]).toEqual([before, undefined]);

  await node.create('corrupt', { checksum: `sha256:${'0'.repeat(64)}` }, { reinstall: true });
  expect(await ended('corrupt')).toMatchObject({ state: 'failed', diskWritten: true });
  expect((await node.status()).installed).toMatchObject({ workflow: 'whole', damagedBy: 'corrupt' });
});

it('writes nothing when a device path has come to mean another disk, until the operator says so', async () => {
  const node = await machine('node-04');
  await node.install('pinned');
  await server.ok('POST', '/workflows/pinned/cancel');
  const before = digest(node.disk);
  await node.create('swapped', {}, { reinstall: true });
  const agent = await node.boot('B2');
  expect(await ended('swapped')).toMatchObject({
    state: 'failed',
    diskWritten: false,
    message: expect.stringContaining('A1'),
  });
  expect(digest(node.disk)).toBe(before);

  await server.ok('POST', '/hardware/node-04/unpin');
  await server.ok('POST', '/workflows/swapped/retry', { fromStart: true, reinstall: true });
  await agent.exited;
  expect((await statusOf('swapped')).actions[0].state).toBe('success');
});

it('writes no disk that the record has stopped naming since the workflow was created', async () => {
  const node = await machine('node-06');
  const before = digest(node.disk);
  await node.create('stale');
  const { spec } = await server.ok('GET', '/hardware/node-06');
  await server.ok('PUT', '/hardware/node-06', { spec: { ...spec, disks: [{ serial: 'B2' }] } });
  await node.boot();
  const words = expect.stringContaining('spec.disks of node-06 has changed');
  expect(await ended('stale')).toMatchObject({ state: 'failed', reason: 'refused', message: words });
  expect((await server.api('POST', '/workflows/stale/retry')).body.message).toEqual(words);
  expect(digest(node.disk)).toBe(before);
});

it('gives no work to an agent whose MAC has moved to another record', async () => {
  const node = await machine('node-07');
  const before = digest(node.disk);
  const agent = await node.boot();
  await agent.said(/connected/);
  const { interfaces } = (await server.ok('GET', '/hardware/node-07')).spec;
  await server.apply([hardware('node-07'), hardware('precious', { interfaces, protected: true })]);
  await node.create('misled');
  expect((await agent.exited).stderr).toContain('turned this agent away');
  expect([(await statusOf('misled')).state, digest(node.disk)]).toEqual(['pending', before]);

  await (await node.boot()).exited;
  const again = await server.api('POST', '/apply', hardware('node-07'));
  expect(again.body.message).toMatch(/node-07 cannot give up .* while misled runs on it/);
});

it('waits for a TCP port instead, if asked', async () => {
  const listener = createServer((socket) => socket.end());
  onTestFinished(() => void listener.close());
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const { port } = listener.address();
  const open = await scenario(server, [{ name: 'up', uses: 'await-boot', with: { host: '127.0.0.1', port } }]);
  expect((await open.ended()).state).toBe('success');
  await once(listener.close(), 'close');
  const closed = await scenario(server, [
    { name: 'up', uses: 'await-boot', timeout: '3s', with: { host: '127.0.0.1', port } },
  ]);
  expect(await closed.ended()).toMatchObject({ state: 'timeout', reason: 'action-timeout' });
});
