import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  agentWith,
  digest,
  diskFile,
  loopDevice,
  MiB,
  makeExt4,
  mounted,
  rootTest,
  scratch,
  tool,
  tree,
} from '../disk/fixtures.ts';

function dirty(mebibytes = 8) {
  const file = diskFile(mebibytes);
  writeFileSync(file, Buffer.alloc(mebibytes * MiB, 0xa5));
  return file;
}

const isZero = (data: Buffer) => data.equals(Buffer.alloc(data.length));

const pin = (serial: string) => ({ device: '/dev/sdb', serial, wwn: '' });

function machine() {
  const files = [dirty(), dirty(), dirty(), dirty()];
  const properties = [
    'serial=SYS',
    'serial=D1,rotational=true',
    'serial=D2,rotational=true',
    'serial=USB,removable=true',
  ];
  const mappings = files.map((file, index) => `/dev/sd${'abcd'[index]}=${file},${properties[index]}`);
  const before = digest(files[0]);
  return {
    untouched: () => files.map((file) => digest(file) === before),
    ...agentWith(mappings, { disks: [{ serial: 'SYS' }] }),
  };
}

test('a quick wipe leaves no signature, also when the same table comes back', async () => {
  const script = 'label: gpt\n,16M\n,16M';
  const file = dirty(40);
  tool('sfdisk', ['-q', '--no-tell-kernel', file], script);
  for (const number of [1, 2]) makeExt4(file, number, scratch(), '-E', `nodiscard,offset=${(number * 16 - 15) * MiB}`);
  await agentWith(file).run('wipe');
  expect(tool('wipefs', [file])).toBe('');
  const data = readFileSync(file);
  for (const end of [17, 33, 40]) expect(isZero(data.subarray((end - 1) * MiB, end * MiB))).toBe(true);
  for (const start of [1, 17]) expect(() => tool('blkid', ['-p', '-O', start * MiB, file])).toThrow();
});

test('a table that reaches past the end of its disk does not stop a wipe', async () => {
  const file = diskFile(64, 'label: dos\n,20M\n,20M');
  truncateSync(file, 16 * MiB);
  await agentWith(file).run('wipe');
  expect([tool('wipefs', [file]), statSync(file).size]).toEqual(['', 16 * MiB]);
});

test.each([
  [{}, ['SYS'], [false, true, true, true]],
  [{ all: true }, ['D1', 'D2', 'SYS'], [false, false, false, true]],
  [{ all: true, keep: [{ serial: 'D1' }] }, ['D2', 'SYS'], [false, true, false, true]],
  [{ all: true, keep: [{ rotational: true }] }, ['SYS'], [false, true, true, true]],
])('%j erases and records %j and no other', async (input, serials, expected) => {
  const { run, seen, untouched } = machine();
  await run('wipe', input);
  expect(untouched()).toEqual(expected);
  expect(seen.erasures.map(({ serial, method, error }) => [serial, method, error]).sort()).toEqual(
    serials.map((serial) => [serial, 'quick', '']),
  );
});

test.each([
  [{ all: true, keep: [{ serial: 'D!' }] }, 'keep: no disk matches serial D!'],
  [{ keep: ['/dev/sda'] }, 'both the disk to erase and one to keep'],
  [{ method: 'secure' }, /SYS.* is not erased: no secure erase.*fallback: zero/],
])('%j erases nothing', async (input, message) => {
  const { run, seen, untouched } = machine();
  await expect(run('wipe', input)).rejects.toThrow(message);
  expect([seen.wrote, ...untouched()]).toEqual([false, true, true, true, true]);
});

test('a kept drive is spared on its second path too', async () => {
  const files = [dirty(8), dirty(8), dirty(8)];
  const before = files.map(digest);
  const wwns = ['0x5000c500aa', '0x5000c500bb', '0x5000c500bb'];
  const { run } = agentWith(files.map((file, at) => `/dev/sd${'abc'[at]}=${file},wwn=${wwns[at]}`));
  await run('wipe', { all: true, keep: ['/dev/sdb'] });
  expect(files.map((file, at) => digest(file) === before[at])).toEqual([false, true, true]);
});

test('a machine that shows no disk is not called clean', async () => {
  await expect(agentWith([]).run('wipe', { all: true })).rejects.toThrow('no fixed disk');
});

test('a fallback is recorded as what was really done', async () => {
  const file = dirty(16);
  const { run, seen } = agentWith(file);
  await run('wipe', { method: 'secure', fallback: 'zero' });
  expect([isZero(readFileSync(file)), statSync(file).size]).toEqual([true, 16 * MiB]);
  expect(seen.erasures).toMatchObject([{ method: 'zero', error: '', verified: true }]);
});

rootTest('a disk that gives write errors fails the wipe, and the other is still zeroed', async () => {
  // A sparse file on a full filesystem: the loop device above it fails every write.
  const full = mounted('-t', 'tmpfs', '-o', 'size=4k', 'tmpfs');
  tool('truncate', ['-s', '16M', `${full}/disk`]);
  const good = dirty(16);
  const { run, seen } = agentWith([
    `/dev/sda=${loopDevice(`${full}/disk`)},serial=BAD`,
    `/dev/sdb=${loopDevice(good)},serial=GOOD`,
  ]);
  await expect(run('wipe', { all: true, method: 'zero' })).rejects.toThrow(/BAD.* is not erased: E(IO|NOSPC)/);
  expect(Object.fromEntries(seen.erasures.map(({ serial, error }) => [serial, error === '']))).toEqual({
    BAD: false,
    GOOD: true,
  });
  expect(isZero(readFileSync(good))).toBe(true);
});

test('each disk that is left alone is named, with the reason', async () => {
  const { warnings } = await machine().run('wipe', { all: true, method: 'zero', keep: [{ serial: 'D1' }] });
  expect(warnings).toEqual([
    expect.stringMatching(/serial D1.* is not erased: `keep` names it/),
    expect.stringMatching(/serial USB.* is not erased: it is removable/),
  ]);
});

test.each([
  ['its serial', { disks: [{ serial: 'USB' }] }, true],
  ['a path that meant it before', { disks: [{ device: '/dev/sdb' }], pins: [pin('USB')] }, true],
  ['a path that meant another disk', { disks: [{ device: '/dev/sdb' }], pins: [pin('OTHER')] }, false],
  ['a path that was never used', { disks: [{ device: '/dev/sdb' }] }, false],
])('a removable disk that the record names by %s', async (_, record, isErased) => {
  const stick = dirty();
  const { run } = agentWith([`/dev/sda=${dirty()}`, `/dev/sdb=${stick},serial=USB,removable=true`], record);
  await run('wipe', { all: true, method: 'zero' });
  expect(isZero(readFileSync(stick))).toBe(isErased);
});

test('a read-only disk fails a full erase unless it is kept, and is named by a quick wipe', async () => {
  const { run, seen, context } = agentWith(dirty());
  const [stuck] = await agentWith([`/dev/sdb=${dirty()},serial=STUCK`]).context.host.disks.list();
  context.host.disks.listUnwritable = async () => [{ ...stuck, isReadOnly: true }];
  await expect(run('wipe', { all: true, method: 'zero' })).rejects.toThrow(/STUCK.* is not erased: it is read-only/);
  expect(seen.erasures).toMatchObject([{ verified: true }, { serial: 'STUCK', verified: false }]);
  await run('wipe', { all: true, method: 'zero', keep: [{ serial: 'STUCK' }] });
  expect((await run('wipe', { all: true })).warnings).toEqual([expect.stringMatching(/STUCK.* read-only/)]);
});

test('a disk that reports no size is named, and fails the wipe if it is the only one', async () => {
  const { run, context } = agentWith(dirty());
  const [dead] = await agentWith([`/dev/sdb=${dirty()},serial=DEAD`]).context.host.disks.list();
  context.host.disks.listUnwritable = async () => [{ ...dead, size: 0 }];
  expect((await run('wipe', { all: true })).warnings).toEqual([expect.stringMatching(/DEAD.* reports no size/)]);
  context.host.disks.list = async () => [];
  await expect(run('wipe', { all: true })).rejects.toThrow(/no disk can be written.*DEAD/);
});

rootTest('two paths to one disk are overwritten once, and two disks with one WWN are both erased', async () => {
  const [shared, twin] = [dirty(), dirty()];
  const paths = [loopDevice(shared), loopDevice(shared), loopDevice(twin)];
  const { run, seen } = agentWith(paths.map((path, at) => `/dev/sd${'abc'[at]}=${path},wwn=0x5000c500aa`));
  await run('wipe', { all: true, method: 'zero' });
  expect(seen.output.match(/\S+(?=: overwriting)/g)).toEqual(['/dev/sda', '/dev/sdc']);
  expect(seen.erasures.map(({ verified }) => verified)).toEqual([true, true, true]);
  expect([shared, twin].map((file) => isZero(readFileSync(file)))).toEqual([true, true]);
});

test('a disk whose own zeroing reports success and does nothing is written to in full', async () => {
  const programs = tree({ 'bin/fallocate': '#!/bin/sh\n' });
  vi.stubEnv('PATH', `${programs}/bin:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  const file = dirty(16);
  const { run, seen } = agentWith(file);
  await run('wipe', { method: 'zero' });
  expect(seen.output).toContain('data is still there');
  expect(isZero(readFileSync(file))).toBe(true);
});
