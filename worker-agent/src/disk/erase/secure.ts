import { randomBytes } from 'node:crypto';
import type { LocalDisk } from '../disks.ts';
import { runProgram } from '../program.ts';
import { withFile } from '../raw.ts';

/** Runs a program and returns what it prints. */
export type Runner = (program: string, args: string[]) => Promise<string>;

/** An erase that the drive says it can do. */
export interface SecureErase {
  method: string;
  start(): Promise<unknown>;
}

/** An ATA erase needs a password, which it then clears. The manual gives this one, for a drive that lost power. */
const ATA_PASSWORD = 'ingot';
const MARKERS = 16;
// Format NVM Attributes, in Identify Controller.
const FNA_ALL_NAMESPACES = 0b011;
const FNA_CRYPTO_ERASE = 0b100;

export async function planNvme(path: string, run: Runner): Promise<SecureErase> {
  const { fna } = JSON.parse(await run('nvme', ['id-ctrl', path, '--output-format=json'])) as { fna: number };
  if (fna & FNA_ALL_NAMESPACES) {
    const namespaces = (await run('nvme', ['list-ns', path])).match(/^\[\s*\d+\]:/gm) ?? [];
    if (namespaces.length !== 1) throw new Error('its controller would erase its other namespaces too');
  }
  const crypto = Boolean(fna & FNA_CRYPTO_ERASE);
  return {
    method: crypto ? 'nvme-crypto-erase' : 'nvme-user-data-erase',
    start: () => run('nvme', ['format', path, `--ses=${crypto ? 2 : 1}`, '--force']),
  };
}

export async function planAta(path: string, run: Runner): Promise<SecureErase> {
  const security = /^Security:.*\n((?:\t.*\n?)*)/m.exec(await run('hdparm', ['-I', path]))?.[1] ?? '';
  const is = (state: string): boolean => new RegExp(`^\\t\\t${state}$`, 'm').test(security);
  if (!is('supported')) throw new Error('it has no ATA secure erase');
  if (is('frozen'))
    throw new Error('the firmware has frozen its security. Replug the drive, or turn the freeze off in setup');
  const enhanced = is('supported: enhanced erase');
  const command = (name: string): Promise<string> => run('hdparm', ['--user-master', 'u', name, ATA_PASSWORD, path]);
  return {
    method: enhanced ? 'ata-enhanced-erase' : 'ata-erase',
    async start() {
      if (!is('enabled')) await command('--security-set-pass');
      try {
        await command(enhanced ? '--security-erase-enhanced' : '--security-erase');
      } catch (error) {
        // With the password still set, the drive would lock at the next power-on.
        await command('--security-disable').catch(() => undefined);
        throw error;
      }
    },
  };
}

/** Some drives report success and erase nothing, so this looks afterwards for markers that it wrote before. */
export async function eraseAndCheck({ path, size }: LocalDisk, { method, start }: SecureErase): Promise<void> {
  const marker = randomBytes(4096);
  const offsets = Array.from(
    { length: MARKERS },
    (_, index) => Math.floor((size * (index + 0.5)) / MARKERS / 4096) * 4096,
  );
  await withFile(path, 'r+', async (file) => {
    for (const offset of offsets) await file.write(marker, 0, marker.length, offset);
    await file.sync();
  });
  await start();
  // The kernel dropped its cache of the device at the last close, so these reads reach the drive.
  await withFile(path, 'r', async (file) => {
    for (const offset of offsets) {
      const { buffer } = await file.read(Buffer.alloc(marker.length), 0, marker.length, offset);
      if (buffer.equals(marker)) throw new Error(`the drive reported its ${method} as done, but data is still there`);
    }
  });
}

/** Throws the reason if the disk has no secure erase. Changes nothing. */
export async function planSecureErase({ kind, device, path }: LocalDisk): Promise<SecureErase> {
  if (kind !== 'real') throw new Error('it is a mapped file');
  // No signal: a drive cannot be stopped once it has begun, and must not be left with a password.
  return (device.startsWith('/dev/nvme') ? planNvme : planAta)(path, runProgram);
}
