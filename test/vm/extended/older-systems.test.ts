import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { cached } from '../../../worker-agent/os/cache.ts';
import { extractPackages } from '../../../worker-agent/os/debian.ts';
import { agentWith, diskFile, scratch, tool } from '../../worker-agent/disk/fixtures.ts';

/** Puts the boot image's mkfs programs, which are newer than this host's, first on the PATH. */
async function useBootImageTools() {
  const packages = ['e2fsprogs', 'xfsprogs', 'btrfs-progs'];
  const cache = await cached({ name: 'mkfs', inputs: [], settings: packages }, async (output) => {
    await extractPackages(join(output, 'root'), 'amd64', packages);
  });
  const root = join(cache, 'root');
  const libraries = `${root}/usr/lib/x86_64-linux-gnu`;
  const bin = join(scratch(), 'bin');
  mkdirSync(bin);
  for (const name of ['mke2fs', 'mkfs.xfs', 'mkfs.btrfs']) {
    const program = `${libraries}/ld-linux-x86-64.so.2 --library-path ${libraries} ${root}/usr/sbin/${name}`;
    writeFileSync(join(bin, name), `#!/bin/sh\nMKE2FS_CONFIG=${root}/etc/mke2fs.conf exec ${program} "$@"\n`);
    chmodSync(join(bin, name), 0o755);
  }
  vi.stubEnv('PATH', `${bin}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  return root;
}

async function format(filesystem: string, options: string[] = []) {
  const file = diskFile(320);
  await agentWith(file).run('format', { disk: '/dev/sda', filesystem, options });
  return file;
}

function superblock(file: string, offset: number) {
  const hex = tool('od', ['-An', '-v', '-tx1', `-j${offset}`, '-N512', file]);
  return Buffer.from(hex.replace(/\s/g, ''), 'hex');
}

// The masks are the features that each reader knows, from its source.
test("the boot image's mkfs programs make filesystems that Linux 5.15, GRUB 2.06 and e2fsck 1.46 can read", async () => {
  const root = await useBootImageTools();

  const ext4 = superblock(await format('ext4'), 1024);
  const [ORPHAN_FILE, CSUM_SEED] = [0x1000, 0x2000];
  expect([ext4.readUInt32LE(0x5c) & ORPHAN_FILE, ext4.readUInt32LE(0x60) & CSUM_SEED]).toEqual([0, 0]);

  const unknownToXfs = (file: string) => {
    const block = superblock(file, 0);
    return [block.readUInt32BE(212) & ~0xf, block.readUInt32BE(216) & ~0x1f];
  };
  expect(unknownToXfs(await format('xfs'))).toEqual([0, 0]);

  const btrfs = superblock(await format('btrfs'), 0x10000);
  expect([btrfs.readUInt32LE(0xb4) & ~0x7, btrfs.readUInt32LE(0xbc) & ~0x1f7f]).toEqual([0, 0]);

  // A template's own choice wins.
  expect(superblock(await format('ext4', ['-O', 'orphan_file']), 1024).readUInt32LE(0x5c) & ORPHAN_FILE).not.toBe(0);
  expect(unknownToXfs(await format('xfs', ['-i', 'nrext64=1']))).toEqual([0, 0x20]);
  const profile = `options=${root}/usr/share/xfsprogs/mkfs/lts_5.4.conf`;
  expect(superblock(await format('xfs', ['-c', profile]), 0).readUInt32BE(216)).toBe(0b11);
});
