import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { eraseAndCheck, planAta, planNvme } from '../../../worker-agent/src/disk/erase/secure.ts';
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
} from '../disk/fixtures.ts';

function dirty(mebibytes = 8) {
  const file = diskFile(mebibytes);
  writeFileSync(file, Buffer.alloc(mebibytes * MiB, 0xa5));
  return file;
}

const isZero = (data: Buffer) => data.equals(Buffer.alloc(data.length));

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
  expect(seen.erasures).toMatchObject([{ method: 'zero', error: '' }]);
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

describe("a drive's own erase, against scripted answers", () => {
  function drive(answers: Record<string, string | Error>) {
    const commands: string[] = [];
    const run = async (_: string, args: string[]) => {
      commands.push(args.join(' '));
      const answer = args.map((arg) => answers[arg]).find(Boolean) ?? '';
      if (answer instanceof Error) throw answer;
      return answer;
    };
    return { run, commands };
  }
  const identity = (frozen: string) =>
    `Security: \n\tMaster password revision code = 65534\n\t\tsupported\n\tnot\tenabled\n\tnot\tlocked\n\t${frozen}\tfrozen\n\t\tsupported: enhanced erase\nChecksum: correct\n`;

  test.each([
    [4, 'nvme-crypto-erase', 2],
    [1, 'nvme-user-data-erase', 1],
  ])('NVMe attributes %i give %s', async (fna, method, ses) => {
    const { run, commands } = drive({ 'id-ctrl': JSON.stringify({ fna }), 'list-ns': '[   0]:0x1\n' });
    const plan = await planNvme('drive', run);
    await plan.start();
    expect([plan.method, commands.at(-1)]).toEqual([method, `format drive --ses=${ses} --force`]);
  });

  test('an NVMe erase that would reach other namespaces is refused', async () => {
    const { run } = drive({ 'id-ctrl': '{"fna":6}', 'list-ns': '[   0]:0x1\n[   1]:0x2\n' });
    await expect(planNvme('drive', run)).rejects.toThrow('other namespaces');
  });

  test('a frozen ATA drive is refused, and a failed erase leaves no password', async () => {
    await expect(planAta('drive', drive({ '-I': identity('') }).run)).rejects.toThrow('frozen');
    const { run, commands } = drive({ '-I': identity('not'), '--security-erase-enhanced': new Error('I/O error') });
    await expect((await planAta('drive', run)).start()).rejects.toThrow('I/O error');
    expect(commands.slice(1).map((command) => command.split(' ')[2])).toEqual([
      '--security-set-pass',
      '--security-erase-enhanced',
      '--security-disable',
    ]);
  });

  test('a drive that reports success and erases nothing is found out', async () => {
    const [disk] = await agentWith(dirty()).context.host.disks.list();
    await expect(eraseAndCheck(disk, { method: 'ata-erase', start: async () => undefined })).rejects.toThrow(
      'still there',
    );
    await eraseAndCheck(disk, {
      method: 'ata-erase',
      start: async () => writeFileSync(disk.path, Buffer.alloc(disk.size)),
    });
  });
});
