import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { actions } from '../../../worker-agent/src/actions/index.ts';
import { mappedDisks } from '../../../worker-agent/src/disk/mapped-disks.ts';
import { dirtyDisk, expectUntouched, MiB, partitionedImage, scratchFile } from '../../support/image-files.ts';
import { serveFiles } from '../../support/image-server.ts';
import { KERNEL, kernelFiles, linuxImage } from '../../support/linux-images.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { macOf, surveyOf } from '../../support/sysfs.ts';

let server: TestServer;
const paths = {};
beforeAll(async () => {
  server = await TestServer.start();
  paths.full = linuxImage();
  paths.cloud = linuxImage({ kernel: kernelFiles({ modules: ['e1000e', 'megaraid_sas', 'sd_mod'] }) });
  paths.v3 = linuxImage({ cpuLevel: 3 });
  paths.blank = scratchFile(partitionedImage());
  for (const [name, path] of Object.entries(paths))
    expect((await server.cli(['image', 'add', name, path])).code).toBe(0);
});
afterAll(() => server.stop());

const write = (image, more = {}) => ({ uses: 'write-image', with: { image, ...more } });
const reboot = { uses: 'reboot' };
const script = (text) => ({ uses: 'run', with: { script: text } });
const NO_DRIVER = /eth0 \(52:54:00:aa:00:00\): PCI device 0000:02:00.0 \(14e4:16d7\) needs the driver bnxt_en/;

/** Runs these actions, or a stock template with these parameters, on a server with a Broadcom NIC. */
async function install(work, machine = {}, interfaces = [{ mac: macOf(0), address: '192.0.2.11/24' }]) {
  const metadata = { name: 'node' };
  const tasks = Array.isArray(work) && [
    { name: 'all', actions: work.map((each, at) => ({ name: `step ${at}`, ...each })) },
  ];
  await server.apply([
    { kind: 'Hardware', metadata, spec: { interfaces } },
    ...(tasks ? [{ kind: 'Template', metadata, spec: { tasks } }] : []),
    { kind: 'Workflow', metadata, spec: { hardware: 'node', ...(tasks ? { template: 'node' } : work) } },
  ]);
  const [env, disk] = [await server.agentEnv('node'), dirtyDisk(16 * MiB)];
  const host = {
    ...{ inBootImage: false, disks: mappedDisks([`/dev/sda=${disk}`]) },
    survey: () => surveyOf({ nics: ['broadcom'], ...machine }),
    server: { bootUrl: env.INGOT_AGENT_BOOT_URL, token: env.INGOT_AGENT_TOKEN, ca: env.INGOT_AGENT_CA },
  };
  const agent = simulateAgent(env, { host, actions: [...actions.values()] });
  const status = async () => (await server.ok('GET', '/workflows/node')).status;
  const isOver = ({ finishedAt, message }) => Boolean(finishedAt) || message.includes('boot its operating system');
  await expect.poll(async () => isOver(await status())).toBe(true);
  await agent.powerOff();
  const result = { ...(await status()), disk, hardware: (await server.ok('GET', '/hardware/node')).status };
  if (!result.finishedAt) await server.ok('POST', '/workflows/node/cancel', {});
  for (const kind of ['workflows', 'hardware']) await server.ok('DELETE', `/${kind}/node?force=true`);
  return {
    ...result,
    states: result.actions.map(({ state }) => state),
    warnings: (result.warnings ?? []).map(({ message }) => message).filter((text) => !text.includes('no SSH key')),
  };
}

async function urlOf(name) {
  return `${(await serveFiles({ '/os.raw': readFileSync(paths[name]) })).url}/os.raw`;
}

test('the library shows what it found in an image, and keeps no copy of it', async () => {
  const { stdout } = await server.cli(['image', 'get', 'v3']);
  expect(stdout).toMatch(
    new RegExp(`System +Ubuntu 24.04 LTS\nKernel +${KERNEL}\nProcessor +x86_64, level v3\nBoots by +BIOS, UEFI`),
  );
  expect((await server.cli(['image', 'add', 'blank', paths.blank, '--replace'])).stderr).toMatch(
    /unchecked.*no Linux root/,
  );
  expect(readdirSync(join(server.dataDir, 'image-cache')).filter((name) => name.endsWith('.raw'))).toEqual([]);
});

test('a library image that lacks a driver is refused before any disk is erased, and not tried again', async () => {
  const { state, message, disk, actions, diskWritten } = await install([
    { uses: 'wipe', retries: 3 },
    write('cloud'),
    reboot,
  ]);
  expect({ state, diskWritten, attempts: actions[0].attempts.length }).toEqual({
    state: 'failed',
    diskWritten: false,
    attempts: 1,
  });
  expect(message).toMatch(NO_DRIVER);
  expect(message).toContain('ingot image build ubuntu-24.04');
  expectUntouched(disk);
});

test('an image from a URL fails once it is written, and the machine neither restarts nor counts as installed', async () => {
  const { states, message, hardware } = await install([write(`${await urlOf('cloud')}?signature=s3cret`), reboot]);
  expect(states).toEqual(['failed', 'skipped']);
  expect(message).toMatch(NO_DRIVER);
  expect(message).not.toContain('s3cret');
  expect(hardware.installed).toBeUndefined();
});

test('an image that suits the machine installs with no warning', async () => {
  expect(await install([write('full'), reboot])).toMatchObject({ state: 'success', warnings: [] });
  expect(await install([write('cloud'), reboot], { nics: ['intel'] })).toMatchObject({
    state: 'success',
    warnings: [],
  });
});

test('a later action that may add drivers moves the check to just before the restart', async () => {
  const left = await install([write('cloud'), script('true'), reboot]);
  expect(left.states).toEqual(['success', 'success', 'failed']);
  expect(left.message).toMatch(NO_DRIVER);
  const mend = script(`dd if=${paths.full} of="$INGOT_DISK" conv=notrunc`);
  expect(await install([write('cloud'), mend, reboot])).toMatchObject({ state: 'success', warnings: [] });
});

test('the check is made although the action that it waited for is skipped', async () => {
  const first = script('echo mend=no >> "$INGOT_OUTPUT"');
  const { states, message } = await install([
    { ...first, name: 'look' },
    write('cloud'),
    { ...script('true'), if: '{{outputs.look.mend}}' },
    reboot,
  ]);
  expect(states).toEqual(['success', 'success', 'skipped', 'failed']);
  expect(message).toMatch(NO_DRIVER);
});

test('a file in /etc adds no driver, and no action can make up for an old processor', async () => {
  const motd = { uses: 'write-file', with: { path: '/etc/motd', content: 'hello' } };
  expectUntouched((await install([write('cloud'), motd, reboot])).disk);
  const { message, disk } = await install([write('v3'), script('true'), reboot], { cpu: 'Xeon E5-2680 v2' });
  expect(message).toContain('needs an x86-64-v3 processor');
  expectUntouched(disk);
});

test('with such an action and no restart of its own, the workflow is warned', async () => {
  expect(await install([write('cloud'), script('true')])).toMatchObject({
    state: 'success',
    warnings: [expect.stringMatching(NO_DRIVER)],
  });
});

test('a VLAN on a bond needs the ports below it, and the modules of both', async () => {
  const interfaces = [
    { name: 'a', mac: macOf(0) },
    { name: 'bond0', bond: { members: ['a'] }, dhcp: false },
    { name: 'prod', vlan: { id: 20, link: 'bond0' }, address: '192.0.2.11/24' },
  ];
  const { message } = await install([write('cloud'), reboot], {}, interfaces);
  expect(message).toMatch(NO_DRIVER);
  expect(message).toMatch(/module 8021q.*module bonding/);
});

test('an image that cannot be read is installed, and said to be unchecked', async () => {
  expect(await install([write('blank'), reboot], { firmware: 'bios' })).toMatchObject({
    state: 'success',
    warnings: [expect.stringMatching(/blank is unchecked.*no Linux root filesystem/)],
  });
});

test('the stock template checks unless it is given skipCheck', async () => {
  const stock = (more) =>
    install({ template: 'linux-user-data', params: { image: 'cloud', userData: '#cloud-config\n', ...more } });
  expect((await stock({})).message).toMatch(NO_DRIVER);
  expect((await stock({ skipCheck: 'true' })).states[0]).toBe('success');
});

test('an image for another processor is refused at submission', async () => {
  await server.apply([
    { kind: 'Hardware', metadata: { name: 'arm' }, spec: { arch: 'aarch64', interfaces: [{ mac: macOf(5) }] } },
  ]);
  const { stderr } = await server.cli([
    'workflow',
    'create',
    '-t',
    'linux-user-data',
    '-r',
    'arm',
    '-p',
    'image=full',
    '-p',
    'userData=#cloud-config',
  ]);
  expect(stderr).toContain('image "full" is for x86_64, and the machine is aarch64');
});
