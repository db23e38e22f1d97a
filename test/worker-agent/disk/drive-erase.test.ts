import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { ataErases } from '../../../worker-agent/src/disk/erase/ata.ts';
import { FullErase } from '../../../worker-agent/src/disk/erase/full.ts';
import { nvmeErases } from '../../../worker-agent/src/disk/erase/nvme.ts';
import { scsiErases } from '../../../worker-agent/src/disk/erase/scsi.ts';
import { agentWith, diskFile, MiB } from './fixtures.ts';

type Answer = string | Error;

/** Answers a command by its program or one of its arguments. Of a list, each answer is given once and the last stays. */
function scripted(answers: Record<string, Answer | Answer[]>) {
  const commands: string[] = [];
  const shares: number[] = [];
  const run = async (program: string, args: string[]) => {
    commands.push(args.join(' '));
    const found = [program, ...args].map((word) => answers[word]).find(Boolean) ?? '';
    const answer = Array.isArray(found) ? (found.length > 1 ? found.shift() : found[0]) : found;
    if (answer instanceof Error) throw answer;
    return answer;
  };
  const { signal } = new AbortController();
  return { commands, shares, path: 'D', run, signal, log() {}, progress: (share: number) => shares.push(share) };
}

const methodsOf = (erases) => erases.map(({ method }) => method);

describe('NVMe', () => {
  const controller = (fields: object, namespaces = 1) => ({
    'id-ctrl': JSON.stringify({ oacs: 0b1010, fna: 0, sanicap: 0, ...fields }),
    'id-ns': '{"flbas":17,"dps":9}',
    '--all': '[   0]:0x1\n'.repeat(namespaces),
  });
  const log = (status: string, progress = 65_535) =>
    `Sanitize Progress                      (SPROG) :  ${progress}\nSanitize Status                        (SSTAT) :  ${status}\n`;

  test('a sanitize comes before a format, and is waited for', async () => {
    const states = [log('0'), log('0x2', 16_384), log('0x101')];
    const drive = scripted({ ...controller({ sanicap: 3, fna: 4 }), 'sanitize-log': states });
    const erases = await nvmeErases(drive, 1);
    expect(methodsOf(erases)).toEqual([
      'nvme-sanitize-crypto-erase',
      'nvme-sanitize-block-erase',
      'nvme-crypto-erase',
      'nvme-user-data-erase',
    ]);
    await erases[0].start();
    expect(drive.commands).toContain('sanitize D --sanact=4 --ause');
    expect(drive.shares).toEqual([0.25]);
  });

  test('a failed sanitize leaves the drive open to an overwrite', async () => {
    const drive = scripted({ ...controller({ sanicap: 2 }), 'sanitize-log': [log('0'), log('0x3')] });
    await expect((await nvmeErases(drive, 1))[0].start()).rejects.toThrow('failed');
    expect(drive.commands.at(-1)).toBe('sanitize D --sanact=1');
  });

  test('a format keeps the sector size and the protection information', async () => {
    const drive = scripted(controller({ fna: 4 }));
    await (await nvmeErases(drive, 1))[0].start();
    expect(drive.commands.at(-1)).toMatch(/^format D --ses=2 --lbaf=1 --ms=1 --pi=1 --pil=1 /);
  });

  test("a format keeps an LBA format above 15, and may take longer than nvme-cli's ten minutes", async () => {
    const drive = scripted({ ...controller({}), 'id-ns': `{"flbas":${0b0100_0011},"dps":0}` });
    await (await nvmeErases(drive, 1))[0].start();
    expect(drive.commands.at(-1)).toContain('--lbaf=35 --ms=0 ');
    expect(Number(/--timeout=(\d+)/.exec(drive.commands.at(-1))?.[1])).toBeGreaterThan(3_600_000);
  });

  test('no erase reaches a namespace that was not chosen', async () => {
    const sanitizing = controller({ sanicap: 1 }, 2);
    expect(methodsOf(await nvmeErases(scripted(sanitizing), 1))).toEqual(['nvme-user-data-erase']);
    expect(methodsOf(await nvmeErases(scripted(sanitizing), 2))[0]).toBe('nvme-sanitize-crypto-erase');
    await expect(nvmeErases(scripted(controller({ fna: 6 }, 2)), 1)).rejects.toThrow('other namespaces');
  });
});

describe('ATA', () => {
  const identity = (states: string[], features = '') => {
    const line = (state: string) => `\t${states.includes(state) ? '' : 'not'}\t${state}\n`;
    const security = ['enabled', 'locked', 'frozen'].map(line).join('');
    return `\tModel Number: X\n${features}Security: \n\t\tsupported\n${security}\t\tsupported: enhanced erase\nChecksum: correct\n`;
  };

  test('a frozen drive is refused, unless it can sanitize', async () => {
    await expect(ataErases(scripted({ '-I': identity(['frozen']) }))).rejects.toThrow('frozen');
    const drive = scripted({
      '-I': identity(['frozen'], '\t   *\tBLOCK_ERASE_EXT command\n'),
      '--sanitize-status': ['SD0 Sanitize Idle', 'SD2 Sanitize operation In Process\n Progress: 0x8000 (50%)', 'SD0'],
    });
    const erases = await ataErases(drive);
    await erases[0].start();
    expect([methodsOf(erases), drive.shares]).toEqual([['ata-sanitize-block-erase'], [0.5]]);
  });

  test('a failed erase leaves no password', async () => {
    const drive = scripted({ '-I': identity([]), '--security-erase-enhanced': new Error('I/O error') });
    await expect((await ataErases(drive))[0].start()).rejects.toThrow('I/O error');
    expect(drive.commands.slice(1).map((command) => command.split(' ')[2])).toEqual([
      '--security-set-pass',
      '--security-erase-enhanced',
      '--security-disable',
    ]);
  });

  test("a drive that an interrupted erase left locked is opened, and one with another's password is refused", async () => {
    const locked = { '-I': identity(['enabled', 'locked']) };
    const drive = scripted(locked);
    expect(methodsOf(await ataErases(drive))).toEqual(['ata-enhanced-erase']);
    expect(drive.commands.slice(1).join()).toMatch(/unlock ingot.*disable ingot/);
    await expect(ataErases(scripted({ ...locked, '--security-unlock': new Error('') }))).rejects.toThrow("not Ingot's");
  });
});

test('a SCSI drive gets the sanitize that it offers, unless its target has other units', async () => {
  const drive = scripted({
    '--opcode=0x48,3': '  Command is NOT supported',
    '--opcode=0x48,2': '  Command is supported [conforming to SCSI standard]',
    sg_requests: ['Progress indication: 12.50% done', ''],
  });
  expect(await ataErases(drive)).toBeUndefined();
  const erases = await scsiErases(drive, 1);
  await erases[0].start();
  expect([methodsOf(erases), drive.shares]).toEqual([['scsi-sanitize-block-erase'], [0.125]]);
  await expect(scsiErases(drive, 2)).rejects.toThrow('other logical units');
});

describe("the reads after a drive's own erase", () => {
  const SIZE = 16 * MiB;
  const secret = Buffer.from('the last owner ');

  /** Erases two namespaces of a drive whose own erase does `act` to their files. */
  async function erase(act: (files: string[]) => void, overwrite = true) {
    const files = [diskFile(16), diskFile(16)];
    for (const file of files) writeFileSync(file, Buffer.alloc(SIZE, secret));
    const { context } = agentWith(files.map((file, at) => `/dev/nvme0n${at + 1}=${file}`));
    const disks = await context.host.disks.list();
    let starts = 0;
    const start = async () => {
      starts++;
      act(files);
    };
    const own = [{ method: 'nvme-sanitize-crypto-erase', reachesAllNamespaces: true, start }];
    const full = new FullErase(disks, { driveErase: true, overwrite }, context, async () => own);
    const methods = [];
    for (const disk of disks) methods.push(await full.erase(disk, () => undefined));
    return { methods, starts, readable: files.some((file) => readFileSync(file).includes(secret)) };
  }
  const scramble = (file: string, length = SIZE) => writeFileSync(file, randomBytes(length), { flag: 'r+' });

  test('take noise as erased, and one sanitize does for both namespaces', async () => {
    expect(await erase((files) => files.map((file) => scramble(file)))).toEqual({
      methods: ['nvme-sanitize-crypto-erase', 'nvme-sanitize-crypto-erase'],
      starts: 1,
      readable: false,
    });
  });

  test.each([
    ['nothing', () => undefined],
    ['half of it', (files: string[]) => files.map((file) => scramble(file, SIZE / 2))],
  ])('find out a drive that reports success and erased %s, which is then overwritten', async (_, act) => {
    expect(await erase(act)).toMatchObject({ methods: ['zero', 'zero'], readable: false });
    await expect(erase(act, false)).rejects.toThrow('data is still there');
  });

  test('find a namespace that the sanitize missed', async () => {
    expect(await erase(([first]) => scramble(first))).toMatchObject({
      methods: ['nvme-sanitize-crypto-erase', 'zero'],
      readable: false,
    });
  });
});
