import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { buildImage } from '../../../src/apps/ingot/image-build/build.ts';
import { fetchKubernetes } from '../../../src/apps/ingot/image-build/kubernetes.ts';
import { releases, sourcesOf } from '../../../src/apps/ingot/image-build/releases.ts';
import { ATTACH_DISK, inSandbox } from '../../../src/apps/ingot/image-build/sandbox.ts';
import { configureSystem } from '../../../src/apps/ingot/image-build/system.ts';
import { GRUB_INSTALL, systemFiles } from '../../../src/apps/ingot/image-build/system-files.ts';
import { cacheDir } from '../../../src/platform/system/directories.ts';
import { INGOT, launch } from '../../support/processes.ts';
import {
  busyboxTree,
  diskFile,
  mounted,
  rootTest,
  scratch,
  tool,
  withoutRoot,
} from '../../worker-agent/disk/fixtures.ts';

/** A mirror that has nothing or, with `hangs`, never answers. */
async function emptyMirror({ hangs = false } = {}) {
  const server = createServer((_, response) => hangs || response.writeHead(404).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { server, url, flags: ['--mirror', url, '--security-mirror', url] };
}

function build(directory: string, args: string[], env = {}) {
  return launch(INGOT, ['image', 'build', ...args], { cwd: directory, env: { INGOT_CACHE_DIR: directory, ...env } });
}

test.each([
  [['rocky-9'], 'debian-12, debian-13, ubuntu-22.04'],
  [['debian-13', '--package', 'vim,--hook'], 'Give the name of one package'],
  [['debian-13', '--mirror', 'http://127.0.0.1/a b'], 'Give an HTTP(S) URL'],
  [['debian-13', '--file', 'os.qcow2'], 'name it NAME.raw.zst'],
  [['debian-13', '--kubernetes', '1.34'], 'Give a whole version'],
  [['debian-13', '--kubernetes-mirror', 'http://127.0.0.1:9'], 'needs --kubernetes VERSION'],
])('%j is wrong usage', async (args, message) => {
  expect(await build(scratch(), args).exited).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test('a file that exists and a wrong server are refused before the build', async () => {
  const directory = scratch();
  const { url, flags } = await emptyMirror();
  writeFileSync(join(directory, 'os.raw.zst'), 'kept');
  const [file, server] = await Promise.all([
    build(directory, ['debian-12', '-f', 'os.raw.zst', ...flags]).exited,
    build(directory, ['debian-12', ...flags], { INGOT_URL: url, INGOT_TOKEN: 'any' }).exited,
  ]);
  expect(file.stderr).toMatch(/^error: .*exists already.*--replace/);
  expect(server.stderr).toMatch(/^error: .*INGOT_URL.*--file/s);
  expect(readFileSync(join(directory, 'os.raw.zst'), 'utf8')).toBe('kept');
});

test('a user who is not root is told to use sudo', async () => {
  const { url } = await emptyMirror();
  withoutRoot();
  const recipe = { release: 'debian-12', sectorSize: 512, packages: [], mirror: url, securityMirror: url } as const;
  const context = { signal: new AbortController().signal, log() {} };
  await expect(buildImage(recipe, join(scratch(), 'os.raw.zst'), context)).rejects.toThrow('sudo');
});

test("a mirror stands in for Ubuntu's security updates too, but not for Debian's, which are a separate archive", async () => {
  const mirror = 'http://mirror.example/os';
  expect(await sourcesOf(releases['ubuntu-24.04'], { mirror })).toContainEqual({
    url: mirror,
    suite: 'noble-security',
  });
  expect((await sourcesOf(releases['debian-13'], { mirror })).at(-1)?.url).toMatch(/^http.*\/debian-security$/);
  expect((await sourcesOf(releases['ubuntu-24.04'], {}))[0].url).toMatch(/^http.*\/ubuntu$/);
});

test("under sudo -E, the cache is not in the user's home", () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const env = { SUDO_UID: '1000', HOME: '/home/ann', XDG_CACHE_HOME: '/home/ann/.cache', INGOT_CACHE_DIR: '' };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect(cacheDir()).toBe(join(userInfo().homedir, '.cache/ingot'));
});

rootTest('a program of Kubernetes that is missing, or does not have its checksum, ends the build', async () => {
  const { url, server } = await emptyMirror();
  const fetching = () =>
    fetchKubernetes(
      join(scratch(), 'programs'),
      { version: 'v1.34.3', mirror: url },
      { signal: new AbortController().signal },
    );
  await expect(fetching()).rejects.toThrow(`cannot download ${url}/v1.34.3/bin/linux/amd64/kubeadm`);
  server.removeAllListeners('request').on('request', (_, response) => response.end('0'.repeat(64)));
  await expect(fetching()).rejects.toThrow('it does not have its checksum');
});

rootTest("a system keeps nothing of the host, and its list of datasources wins over Ubuntu's", async () => {
  const left = ['hostname', '.resolv.conf.systemd-resolved.bak', 'resolv.conf', 'machine-id', 'ssh/ssh_host_rsa_key'];
  const root = busyboxTree({
    ...Object.fromEntries([...left, 'apt/apt.conf.d/99mmdebstrap'].map((name) => [`etc/${name}`, 'of the host'])),
    ...Object.fromEntries(['update-locale', 'systemctl', 'dpkg-divert'].map((name) => [`bin/${name}`, '#!/bin/sh'])),
    'etc/cloud/cloud.cfg.d/90_dpkg.cfg': 'datasource_list: [NoCloud, Ec2, None]',
  });
  tool('sh', ['-ec', 'cd "$0"; mkdir -p dev proc sys run usr/sbin', root]);
  for (const applet of ['rm', 'ln', 'chmod']) tool('ln', ['-s', 'busybox', `${root}/bin/${applet}`]);
  const release = releases['ubuntu-24.04'];
  const files = systemFiles(release, await sourcesOf(release, {}), { root: 'id', esp: '01234567' });
  await configureSystem(root, files, { signal: new AbortController().signal });
  expect(tool('sh', ['-c', 'grep -rl "of the host" "$0" || true', `${root}/etc`])).toBe('');
  const settings = `${root}/etc/cloud/cloud.cfg.d`;
  expect(readFileSync(join(settings, readdirSync(settings).sort().at(-1)), 'utf8')).toContain('[NoCloud, None]');
});

rootTest('too little space is refused, with the way to another directory', async () => {
  const { flags } = await emptyMirror();
  const small = mounted('-t', 'tmpfs', '-o', 'size=8m', 'small');
  const { stderr } = await build(small, ['debian-12', '-f', 'os.raw.zst', ...flags]).exited;
  expect(stderr).toMatch(/needs 4\.0 GiB.*INGOT_CACHE_DIR/);
});

rootTest('a mirror without the release fails the build, which leaves nothing', async () => {
  const directory = scratch();
  const { flags } = await emptyMirror();
  const { code, stderr } = await build(directory, ['debian-12', '-f', 'os.raw.zst', ...flags]).exited;
  expect([code, readdirSync(directory)]).toEqual([1, []]);
  expect(stderr).toMatch(/404.*--mirror/s);
});

rootTest('Ctrl-C ends the programs of a build, which leaves nothing', async () => {
  const directory = scratch();
  const { server, flags } = await emptyMirror({ hangs: true });
  const running = build(directory, ['debian-12', '-f', 'os.raw.zst', ...flags]);
  const [{ socket }] = await once(server, 'request');
  const { code, stderr } = await running.kill('SIGINT');
  expect([code, readdirSync(directory)]).toEqual([1, []]);
  expect(stderr).toContain('the build was stopped');
  await expect.poll(() => socket.destroyed).toBe(true);
});

rootTest("a script's mounts are hidden from the host, and go with its loop device when it is killed", async () => {
  const variables = { DISK: diskFile(8), TARGET: scratch(), SECTOR_SIZE: '4096' };
  const loops = () => tool('losetup', ['--associated', variables.DISK]);
  const stop = new AbortController();
  let meanwhile = {};
  const script = `${ATTACH_DISK} mke2fs -q "$LOOP"; mount "$LOOP" "$TARGET"; cd "$TARGET"; echo mounted; sleep 60`;
  const onLine = (line: string) => {
    if (line !== 'mounted') return;
    meanwhile = { loops: loops(), files: readdirSync(variables.TARGET) };
    stop.abort(new Error('stopped'));
  };
  await expect(inSandbox(script, { variables, signal: stop.signal, onLine })).rejects.toThrow('stopped');
  expect(meanwhile).toEqual({ loops: expect.stringContaining('/dev/loop'), files: [] });
  await expect.poll(loops).toBe('');
});

rootTest("after Ubuntu's grub-install, which adds shim's fallback, the removable path starts GRUB", async () => {
  const loaders = ['shimx64.efi', 'grubx64.efi', 'mmx64.efi', 'grub.cfg'];
  const root = busyboxTree({
    ...Object.fromEntries(loaders.map((name) => [`boot/efi/EFI/ubuntu/${name}`, name])),
    'boot/efi/EFI/BOOT/fbx64.efi': '',
    'bin/grub-install': GRUB_INSTALL,
    'bin/grub-install.distrib': '#!/bin/sh\necho "$@"\n',
  });
  for (const applet of ['cp', 'rm', 'mkdir']) tool('ln', ['-s', 'busybox', `${root}/bin/${applet}`]);
  const args = tool('chroot', [root, '/bin/sh', '-c', 'PATH=/bin grub-install --target=x86_64-efi']);
  expect(args).toBe('--no-nvram --target=x86_64-efi\n');
  expect(readdirSync(`${root}/boot/efi/EFI/BOOT`).sort()).toEqual([
    'BOOTX64.EFI',
    'grub.cfg',
    'grubx64.efi',
    'mmx64.efi',
  ]);
  expect(readFileSync(`${root}/boot/efi/EFI/BOOT/BOOTX64.EFI`, 'utf8')).toBe('shimx64.efi');
});
