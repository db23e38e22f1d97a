import { createHash, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import {
  agentWith,
  debugfs,
  diskFile,
  extracted,
  MiB,
  makeExt4,
  rootTest,
  scratch,
  tool,
  tree,
  withoutRoot,
} from '../disk/fixtures.ts';
import { artifactLayout } from '../oci/images.ts';
import { privateRegistry } from '../oci/private-registry.ts';

const sha256 = (data: Buffer) => `sha256:${createHash('sha256').update(data).digest('hex')}`;

function diskWith(files: Record<string, string>) {
  const disk = diskFile(24, 'label: gpt\n,\n');
  makeExt4(disk, 1, tree(files));
  return disk;
}

async function checkDirectoryMode() {
  const disk = diskWith({ 'etc/hosts': '' });
  await agentWith(disk).run('write-file', { path: '/etc/a/b/c', content: 'x', directoryMode: '0710', uid: 7, gid: 8 });
  for (const made of ['/etc/a', '/etc/a/b'])
    expect(debugfs(disk, 1, `stat ${made}`)).toMatch(/directory +Mode: +0710.*User: +7 +Group: +8/s);
  expect(debugfs(disk, 1, 'stat /etc')).toMatch(/Mode: +0755/);
}

rootTest(
  'write-file gives the directories that it makes a mode and an owner, and leaves the others',
  checkDirectoryMode,
);

test('and does so without mounting', () => {
  withoutRoot();
  return checkDirectoryMode();
});

rootTest('run mounts a filesystem for the script alone', async () => {
  const disk = diskWith({ 'etc/note': 'before' });
  const mountAt = `${scratch()}/target`;
  const { run, seen } = agentWith(disk);
  await run('run', { root: '/dev/sda1', mountAt, script: `cat ${mountAt}/etc/note; echo after > ${mountAt}/etc/note` });
  expect(seen.output).toBe('before');
  expect(debugfs(disk, 1, 'cat /etc/note')).toBe('after\n');
  expect(readdirSync(mountAt)).toEqual([]);
});

rootTest('unpack goes into a directory, and checks the tar inside the compression', async () => {
  const archive = `${scratch()}/a.tar`;
  tool('tar', ['-cf', archive, '-C', tree({ hello: 'world' }), '.']);
  const tar = readFileSync(archive);
  const server = createServer((_, response) => response.end(gzipSync(tar)));
  await new Promise<void>((done) => server.listen(0, '127.0.0.1', done));
  onTestFinished(() => void server.close());
  const disk = diskWith({});
  const input = {
    archive: `http://127.0.0.1:${(server.address() as AddressInfo).port}/a.tar.gz`,
    directory: '/opt/app',
    mounts: [{ path: '/', device: '/dev/sda1' }],
  };
  const { run } = agentWith(disk);
  await run('unpack', { ...input, tarChecksum: sha256(tar) });
  expect(debugfs(disk, 1, 'cat /opt/app/hello')).toBe('world');
  await expect(run('unpack', { ...input, tarChecksum: sha256(gzipSync(tar)) })).rejects.toThrow('Checksum mismatch');
});

test.each(['ext2', 'ext3'])('format makes %s', async (filesystem) => {
  const disk = diskFile(24, 'label: gpt\n,\n');
  await agentWith(disk).run('format', { partition: 1, filesystem });
  expect(tool('blkid', ['-p', '-s', 'TYPE', '-o', 'value', extracted(disk, 1)])).toBe(`${filesystem}\n`);
});

rootTest("kexec takes a menu's default entry, from a boot partition", async () => {
  const menu = `set default="1"
menuentry 'New' {\n linux /vmlinuz-2 root=/dev/new\n}
menuentry 'Old' {\n linux ($root)/vmlinuz-1 root=/dev/old $vt_handoff quiet\n initrd /ucode.img /initrd-1\n}\n`;
  const { run, seen } = agentWith(
    diskWith({ 'grub/grub.cfg': menu, 'vmlinuz-1': '', 'ucode.img': '', 'initrd-1': '' }),
  );
  await run('kexec', { root: 1, menu: '/grub/grub.cfg' });
  expect(seen.output).toBe('kernel /vmlinuz-1\ninitrd /ucode.img /initrd-1\ncmdline root=/dev/old quiet\n');
  await expect(run('kexec', { root: 1, menu: '/none.cfg' })).rejects.toThrow('has no /none.cfg');
});

test('write-artifact writes a layer from a private registry, and nothing without the password', async () => {
  const { host, push, access } = await privateRegistry();
  const content = randomBytes(2 * MiB);
  const { layout, layers } = artifactLayout(gzipSync(content));
  push(layout, 'os:raw.gz');

  const disk = diskFile(4);
  const { run, seen } = agentWith(disk);
  const image = `${host}/os:raw.gz`;
  await expect(run('write-artifact', { image, ca: access.ca })).rejects.toThrow('refuses access');
  expect(seen.wrote).toBe(false);
  expect(await run('write-artifact', { image, ...access })).toEqual({
    outputs: { digest: layers[0].digest },
    warnings: [expect.stringContaining('no partition table')],
  });
  expect(readFileSync(disk).subarray(0, content.length).equals(content)).toBe(true);
});
