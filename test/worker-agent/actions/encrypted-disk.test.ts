import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { expect, test } from 'vitest';
import { agentWith, digest, diskFile, MiB, makeExt4, tool, tree } from '../disk/fixtures.ts';

/** A real header of 16 MiB. cryptsetup fills the slots that are not in use with random bytes. */
function luksHeader(...options: string[]) {
  const file = diskFile(20);
  const cheap = ['--pbkdf=pbkdf2', '--pbkdf-force-iterations=1000', '--key-file=-'];
  tool(
    'cryptsetup',
    ['luksFormat', '--batch-mode', '--type=luks2', '--disable-locks', ...cheap, ...options, file],
    'key',
  );
  const header = readFileSync(file).subarray(0, 16 * MiB);
  expect(header.subarray(-MiB).some(Boolean)).toBe(true);
  return header;
}

function put(file: string, offset: number, data: Buffer) {
  const fd = openSync(file, 'r+');
  writeSync(fd, data, 0, data.length, offset);
  closeSync(fd);
}

function arrayMember(file: string, start: number, dataOffset: number) {
  const superblock = Buffer.alloc(256);
  superblock.writeUInt32LE(0xa92b4efc);
  superblock.writeBigUInt64LE(BigInt(dataOffset / 512), 128);
  put(file, start + 4096, superblock);
}

test.each([
  ['a whole disk', undefined, 0],
  ['a partition', 'label: gpt\nstart=3M', 3 * MiB],
  ['an array', 'label: gpt\nstart=3M', 12 * MiB],
])('a quick wipe destroys all the key slots on %s', async (place, table, start) => {
  const file = diskFile(40, table);
  if (place === 'an array') arrayMember(file, 3 * MiB, 9 * MiB);
  put(file, start, Buffer.concat([luksHeader(), Buffer.from('data')]));
  await agentWith(file).run('wipe');
  const after = readFileSync(file).subarray(start);
  expect(after.subarray(0, 16 * MiB).equals(Buffer.alloc(16 * MiB))).toBe(true);
  expect(after.toString('latin1', 16 * MiB, 16 * MiB + 4)).toBe('data');
});

function diskWith(plain: Record<string, string>, ...options: string[]) {
  const file = diskFile(64, 'label: gpt\nstart=1M, size=16M\nstart=17M, size=20M');
  makeExt4(file, 1, tree(plain));
  put(file, 17 * MiB, luksHeader(...options));
  return { file, agent: agentWith(file, { seed: { 'meta-data': '', 'user-data': 'secret' } }) };
}

test('beside a root on an array, /boot is not taken for the root', async () => {
  const file = diskFile(64, 'label: gpt\nstart=1M, size=16M\nstart=17M, size=20M');
  makeExt4(file, 1, tree({ vmlinuz: '' }));
  // Metadata 1.1, at the start of its member, with the checksum of these two words.
  const superblock = Buffer.alloc(256);
  for (const [at, word] of [
    [0, 0xa92b4efc],
    [4, 1],
    [216, 0xa92b4efd],
  ])
    superblock.writeUInt32LE(word, at);
  put(file, 17 * MiB, superblock);
  const before = digest(file);
  await expect(agentWith(file).run('write-file', { path: '/etc/motd', content: '' })).rejects.toThrow(
    'Name the volume',
  );
  expect(digest(file)).toBe(before);
});

test('beside an encrypted root, neither the seed nor a file goes to a plain place by default', async () => {
  const { file, agent } = diskWith({ vmlinuz: '' }, '--subsystem=ingot');
  const before = digest(file);
  await expect(agent.run('cloud-init')).rejects.toThrow('no plain root filesystem');
  await expect(agent.run('write-file', { path: '/etc/token', content: 'secret' })).rejects.toThrow('Name the root');
  expect(digest(file)).toBe(before);
});

test("a plain root beside encrypted data gets its seed partition, and so does an image's own LUKS root", async () => {
  for (const { agent } of [diskWith({ 'etc/hostname': '' }, '--subsystem=ingot'), diskWith({ vmlinuz: '' })]) {
    await agent.run('cloud-init', { grow: false });
    expect(agent.seen.output).toContain('wrote the seed to /dev/sda3');
  }
});
