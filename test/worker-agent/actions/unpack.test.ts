import { createHash, randomBytes } from 'node:crypto';
import { chmodSync, chownSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { agentWith, debugfs, diskFile, extracted, makeExt4, rootTest, scratch, tool, tree } from '../disk/fixtures.ts';
import { serve } from '../disk/serve.ts';

const mounts = [
  { path: '/var/my data', partition: 2, options: 'ro,noatime' },
  { path: 'swap', partition: 3 },
  { path: '/', partition: 1 },
];

async function formatted() {
  const file = diskFile(48, 'label: gpt\n,24M\n,12M\n,4M');
  const agent = agentWith(file);
  const uuids = [];
  for (const [index, filesystem] of ['ext4', 'ext4', 'swap'].entries()) {
    uuids.push((await agent.run('format', { partition: index + 1, filesystem }))?.outputs?.uuid);
  }
  return { file, uuids, ...agent };
}

function tar(directory: string, ...options: string[]) {
  const archive = `${scratch()}/archive`;
  tool('tar', ['-cf', archive, '-C', directory, ...options]);
  return readFileSync(archive);
}

async function served(archive: Buffer) {
  return `http://${await serve((_, response) => response.end(archive))}/root.tar`;
}

rootTest('a compressed archive spreads over the filesystems, with owners and modes, and fstab names them', async () => {
  const { file, uuids, run } = await formatted();
  const big = randomBytes(3_000_000).toString('hex');
  const root = tree({ 'usr/bin/tool': 'x', 'var/my data/big': big });
  chownSync(`${root}/usr/bin/tool`, 1234, 5678);
  chmodSync(`${root}/usr/bin/tool`, 0o4755);
  const archive = tar(root, '--zstd', '.');
  const checksum = `sha256:${createHash('sha256').update(archive).digest('hex')}`;
  expect(await run('unpack', { archive: await served(archive), checksum, mounts })).toEqual({
    outputs: { digest: checksum },
  });
  await run('fstab', { mounts });

  expect(debugfs(file, 1, 'stat /usr/bin/tool')).toMatch(/Mode: +04755.*User: +1234 +Group: +5678/s);
  const copy = scratch();
  debugfs(file, 2, `dump /big ${copy}/big`);
  tool('cmp', [`${copy}/big`, `${root}/var/my data/big`]);
  debugfs(file, 1, `dump /etc/fstab ${copy}/fstab`);
  const columns = ['--output=SOURCE,TARGET,FSTYPE,OPTIONS,PASSNO', '--json', '--list'];
  expect(JSON.parse(tool('findmnt', ['--fstab', `--tab-file=${copy}/fstab`, ...columns])).filesystems).toEqual([
    { source: `UUID=${uuids[0]}`, target: '/', fstype: 'ext4', options: 'defaults', passno: 1 },
    { source: `UUID=${uuids[2]}`, target: 'none', fstype: 'swap', options: 'defaults', passno: 0 },
    { source: `UUID=${uuids[1]}`, target: '/var/my data', fstype: 'ext4', options: 'ro,noatime', passno: 2 },
  ]);
  for (const number of [1, 2]) tool('e2fsck', ['-fn', extracted(file, number)]);
});

rootTest('no path or link in an archive leads out of its target', async () => {
  const { run } = await formatted();
  const outside = scratch();
  const links = scratch();
  symlinkSync(outside, `${links}/absolute`);
  symlinkSync(`../../../..${outside}`, `${links}/relative`);
  await run('unpack', { archive: await served(tar(links, '.')), mounts });
  for (const name of ['absolute/file', 'relative/file', `../../..${outside}/file`]) {
    const archive = await served(tar(tree({ file: 'x' }), '-P', `--transform=s,file,${name},`, 'file'));
    await expect(run('unpack', { archive, mounts })).rejects.toThrow('cannot unpack the archive');
  }
  expect(readdirSync(outside)).toEqual([]);
});

rootTest('a wrong, cut or empty archive fails and leaves nothing mounted', async () => {
  const { file, run } = await formatted();
  const root = tree({ a: randomBytes(100_000) });
  const cases = [
    [tar(root, '.'), `sha256:${'0'.repeat(64)}`, /Checksum mismatch.*expected sha256:0+, actual/],
    [tar(root, '--gzip', '.').subarray(0, 50_000), '', /truncated/],
    [tar(root, '.').subarray(0, 50_000), '', /Unexpected EOF/],
    [Buffer.from('<html>'.repeat(500)), '', /not look like a tar archive/],
    [Buffer.alloc(0), '', /empty|not look like/],
  ] as const;
  for (const [body, checksum, message] of cases) {
    await expect(run('unpack', { archive: await served(body), checksum, mounts })).rejects.toThrow(message);
  }
  await expect.poll(() => tool('losetup', ['--associated', file])).toBe('');
});

test('a missing archive or a volume of the wrong kind fails before writing', async () => {
  const { file } = await formatted();
  const { run, seen } = agentWith(file);
  const archive = `http://${await serve((_, response) => response.writeHead(404).end())}/root.tar`;
  await expect(run('unpack', { archive, mounts })).rejects.toThrow('404');
  await expect(run('fstab', { mounts: [{ path: '/', partition: 3 }] })).rejects.toThrow('/dev/sda3 holds swap');
  expect(seen.wrote).toBe(false);
});

rootTest('kexec finds the newest kernel on a separate /boot, with the arguments of its menu entry', async () => {
  const file = diskFile(32, 'label: gpt\n,8M\n,8M');
  const menu = 'linux /vmlinuz-6.1.0-9 old\n\tlinux\t/vmlinuz-6.1.0-10 root=LABEL=root ro quiet $vt_handoff\n';
  const kernels = ['vmlinuz-6.1.0-9', 'vmlinuz-6.1.0-10', 'initrd.img-6.1.0-9', 'initrd.img-6.1.0-10'];
  makeExt4(
    file,
    1,
    tree({ 'grub/grub.cfg': menu, ...Object.fromEntries(kernels.map((name) => [name, ''])) }),
    '-L',
    'boot',
  );
  makeExt4(
    file,
    2,
    tree({ 'etc/fstab': 'LABEL=boot /boot ext4 defaults\n', 'boot/.keep': '' }),
    '-U',
    'c1b9d5a2-f162-11cf-9ece-0020afc76f16',
  );
  const { run, seen } = agentWith(file);
  await run('kexec');
  expect(seen.output).toBe(
    'kernel /boot/vmlinuz-6.1.0-10\ninitrd /boot/initrd.img-6.1.0-10\ncmdline root=LABEL=root ro quiet\n',
  );
  await run('kexec', { cmdline: 'single' });
  expect(seen.output).toContain('cmdline root=UUID=c1b9d5a2-f162-11cf-9ece-0020afc76f16 ro single\n');
  await expect(run('kexec', { kernel: '/boot/absent' })).rejects.toThrow('/dev/sda2 has no /boot/absent');
});
