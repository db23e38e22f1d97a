import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  agentWith,
  debugfs,
  digest,
  diskFile,
  extracted,
  fatFile,
  loopDevice,
  MiB,
  makeExt4,
  mounted,
  partitionOf,
  partitionsOf,
  rootTest,
  scratch,
  tool,
  tree,
  withoutRoot,
} from '../disk/fixtures.ts';

const tag = (path: string, name: string) => tool('blkid', ['-p', '-s', name, '-o', 'value', path]).trim();

describe('partition and format', () => {
  test('an EFI, swap and root layout reads back the same with other tools', async () => {
    const file = diskFile(128);
    withoutRoot();
    const { run } = agentWith(file);
    const odd = 'é ", type=swap';
    await run('partition', {
      partitions: [
        { name: 'esp', type: 'efi', size: '40MiB' },
        { name: 'swap', type: 'swap', size: '8MB' },
        { name: 'root', size: 'rest' },
        { name: odd, size: '10%' },
      ],
    });
    expect(partitionsOf(file)).toMatchObject([
      { name: 'esp', offset: MiB, bytes: 40 * MiB, type: 'C12A7328-F81F-11D2-BA4B-00A0C93EC93B' },
      { name: 'swap', offset: 41 * MiB, bytes: 8 * MiB, type: '0657FD6D-A4AB-43C4-84E5-0933C84B4F4F' },
      { name: 'root', offset: 49 * MiB, bytes: 66 * MiB },
      { name: odd, offset: 115 * MiB, bytes: 12 * MiB, type: '0FC63DAF-8483-4772-8E79-3D69D8477DE4' },
    ]);
    // Back to front, so that a filesystem that overran its partition would ruin the next.
    await run('format', { partition: odd, filesystem: 'vfat' });
    const result = await run('format', {
      partition: 'root',
      filesystem: 'ext4',
      label: 'root',
      options: ['-E', 'stride=4'],
    });
    await run('format', { device: '/dev/sda2', filesystem: 'swap', label: 'swap' });
    await run('format', { partition: 1, filesystem: 'vfat', label: 'ESP' });
    const [esp, swap, root, last] = [1, 2, 3, 4].map((number) => extracted(file, number));
    expect([tag(esp, 'VERSION'), tag(esp, 'LABEL'), tag(swap, 'TYPE'), tag(root, 'LABEL')]).toEqual([
      'FAT32',
      'ESP',
      'swap',
      'root',
    ]);
    expect(result?.outputs).toEqual({ uuid: tag(root, 'UUID') });
    expect(tool('dumpe2fs', ['-h', root])).toMatch(/RAID stride: +4/);
    tool('e2fsck', ['-fn', root]);
    for (const fat of [esp, last]) tool('fsck.fat', ['-n', fat]);
    expect(tool('sgdisk', ['--verify', file])).toContain('No problems found');
  });

  test('an MBR replaces a GPT and its filesystems without a trace', async () => {
    const file = diskFile(32, 'label: gpt\n,16M');
    makeExt4(file, 1, scratch());
    const partitions = [
      { size: '16M', bootable: true },
      { size: 'rest', type: 'lvm' },
    ];
    await agentWith(file).run('partition', { table: 'mbr', partitions });
    expect(partitionsOf(file)).toMatchObject([
      { type: '83', bootable: true },
      { type: '8e', bytes: 15 * MiB },
    ]);
    expect(tool('wipefs', ['--noheadings', '--output=TYPE', file]).trim()).toBe('dos');
    expect(tool('wipefs', [extracted(file, 1)])).toBe('');
  });

  test.each([
    ['partition', { partitions: [{ size: '30M' }, { size: 'rest' }] }, '/dev/sda is 1.0 MiB too small for 30M + rest'],
    ['format', { partition: 2, filesystem: 'ext4' }, '/dev/sda has no partition 2. It has 1 (data)'],
    ['format', { disk: '/dev/sda', filesystem: 'ext4' }, '/dev/sda has partitions'],
    ['format', { device: '/dev/md/absent', filesystem: 'ext4' }, 'not a disk given with --disk'],
    ['write-file', { partition: 1, path: '/a', content: '' }, '/dev/sda1 has no filesystem'],
  ])('%s %j fails before writing', async (uses, input, message) => {
    const file = diskFile(32, 'label: gpt\nsize=16M, name=data');
    const before = digest(file);
    const { run, seen } = agentWith(file);
    await expect(run(uses, input)).rejects.toThrow(message);
    expect([seen.wrote, digest(file)]).toEqual([false, before]);
  });

  rootTest('XFS and btrfs on a loop device take files and pass their checkers', async () => {
    const loop = loopDevice(diskFile(448));
    const { run } = agentWith(loop);
    await run('partition', { partitions: [{ size: '304M' }, { size: 'rest' }] });
    const filesystems = [
      [1, 'xfs'],
      [2, 'btrfs'],
    ] as const;
    for (const [partition, filesystem] of filesystems) {
      await run('format', { partition, filesystem, label: 'data' });
      await run('write-file', { partition, path: '/a/b', content: filesystem });
    }
    for (const [partition, filesystem] of filesystems) {
      const { offset, bytes } = partitionOf(loop, partition);
      const device = loopDevice(loop, `--offset=${offset}`, `--sizelimit=${bytes}`);
      if (filesystem === 'xfs') tool('xfs_repair', ['-n', device]);
      else tool('btrfs', ['check', device]);
      expect(readFileSync(`${mounted('-o', 'ro', device)}/a/b`, 'utf8')).toBe(filesystem);
    }
  });
});

describe('write-file', () => {
  function system() {
    const file = diskFile(32, 'label: gpt\n,8M\n,16M');
    const outside = scratch();
    const root = tree({ 'etc/fstab': 'LABEL=boot /boot ext4 defaults 0 2\n', [`${outside}/keep`]: '' });
    symlinkSync(outside, `${root}/absolute`);
    symlinkSync(`../../../..${outside}`, `${root}/relative`);
    makeExt4(file, 1, tree({ vmlinuz: '' }), '-L', 'boot');
    makeExt4(file, 2, root);
    return { file, outside, ...agentWith(file) };
  }

  async function writesIntoTheRoot() {
    const { file, outside, run } = system();
    const path = '/etc/new dir/it\'s "x"';
    await run('write-file', { path, content: 'a much longer first version' });
    await run('write-file', { path, content: 'aGk=', encoding: 'base64', mode: '4750', uid: 1000, gid: 70_000 });
    const quoted = `"${path.replaceAll('"', '""')}"`;
    expect(debugfs(file, 2, `cat ${quoted}`)).toBe('hi');
    expect(debugfs(file, 2, `stat ${quoted}`)).toMatch(/Mode: +04750.*User: +1000 +Group: +70000/s);
    for (const link of ['absolute', 'relative']) {
      await run('write-file', { path: `/${link}/${link}`, content: link });
      expect(debugfs(file, 2, `cat ${outside}/${link}`)).toBe(link);
    }
    expect(readdirSync(outside)).toEqual([]);
    await expect(run('write-file', { path: '/etc', content: '' })).rejects.toThrow('not a file');
    await expect(run('write-file', { path: '/etc/fstab/x', content: '' })).rejects.toThrow(/\/etc\/fstab/);
    tool('e2fsck', ['-fn', extracted(file, 2)]);
    await expect(run('write-file', { path: '/big', content: 'x'.repeat(20 * MiB) })).rejects.toThrow(
      'cannot write /big',
    );
    expect(readFileSync('/proc/mounts', 'utf8')).not.toContain(file);
  }

  rootTest('finds the root and keeps links inside it, by mounting', writesIntoTheRoot);

  test('finds the root and keeps links inside it, without root', () => {
    withoutRoot();
    return writesIntoTheRoot();
  });

  rootTest("follows the system's fstab to a separate /boot", async () => {
    const { file, run } = system();
    await run('write-file', { path: '/boot/note', content: 'here' });
    expect(debugfs(file, 1, 'cat /note')).toBe('here');
  });

  test('writes to FAT', async () => {
    const file = diskFile(16, 'label: gpt\n,8M');
    const { run } = agentWith(file);
    await run('format', { partition: 1, filesystem: 'vfat' });
    for (const content of ['first', 'second'])
      await run('write-file', { partition: 1, path: '/EFI/os/grub.cfg', content });
    expect(fatFile(file, 1, '/EFI/os/grub.cfg')).toBe('second');
  });
});
