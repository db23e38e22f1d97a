import { awaitSanitize, type Drive, type DriveErase, type SanitizeState } from './drive.ts';

/** A security erase needs a password, which it then clears. Ingot's documentation names this password. */
const PASSWORD = 'ingot';
const SANITIZES = [
  { method: 'ata-sanitize-crypto-erase', feature: 'CRYPTO_SCRAMBLE_EXT command', option: '--sanitize-crypto-scramble' },
  { method: 'ata-sanitize-block-erase', feature: 'BLOCK_ERASE_EXT command', option: '--sanitize-block-erase' },
] as const;

type AtaDrive = Pick<Drive, 'path' | 'run' | 'log'>;

interface Identity {
  /** What `hdparm -I` prints. */
  identity: string;
  /** Its section on security. */
  security: string;
  is(state: string): boolean;
}

const withPassword = ({ path, run }: AtaDrive, command: string): Promise<string> =>
  run('hdparm', ['--user-master', 'u', command, PASSWORD, path]);

async function sanitizeState({ path, run }: Drive): Promise<SanitizeState> {
  // In the failed state the drive answers the question with an error.
  const status = await run('hdparm', ['--sanitize-status', path]).catch(() => 'SD3');
  if (status.includes('SD2'))
    return { state: 'running', fraction: Number(/Progress: (0x\w+)/.exec(status)?.[1] ?? 0) / 65_536 };
  return { state: status.includes('SD3') ? 'failed' : 'idle' };
}

async function sanitize(drive: Drive, option: string): Promise<void> {
  await drive.run('hdparm', ['--yes-i-know-what-i-am-doing', option, drive.path]);
  if ((await awaitSanitize(drive, () => sanitizeState(drive))) === 'failed')
    throw new Error('the drive reports that it failed');
}

async function securityErase(drive: Drive, command: string, minutes: number): Promise<void> {
  await withPassword(drive, '--security-set-pass');
  // The drive reports nothing until it has finished, so progress is computed from its own time estimate.
  const startedAt = performance.now();
  const estimate = (): void => drive.progress(Math.min(0.99, (performance.now() - startedAt) / (minutes * 60_000)));
  const timer = minutes > 0 ? setInterval(estimate, 5000) : undefined;
  try {
    await withPassword(drive, command);
  } catch (error) {
    // With the password still set, the drive would lock at the next power-on.
    await withPassword(drive, '--security-disable').catch(() => undefined);
    throw error;
  } finally {
    clearInterval(timer);
  }
}

/** Undefined if it is not an ATA drive. */
async function identify({ path, run }: AtaDrive): Promise<Identity | undefined> {
  const identity = await run('hdparm', ['-I', path]).catch(() => '');
  if (!identity.includes('Model Number:')) return undefined;
  const security = /^Security:.*\n((?:\t.*\n?)*)/m.exec(identity)?.[1] ?? '';
  return { identity, security, is: (state) => new RegExp(`^\\t\\t${state}$`, 'm').test(security) };
}

async function removePassword(drive: AtaDrive, isLocked: boolean): Promise<void> {
  try {
    if (isLocked) await withPassword(drive, '--security-unlock');
    await withPassword(drive, '--security-disable');
  } catch {
    throw new Error("it has a password that is not Ingot's. Remove it with hdparm --security-disable");
  }
  drive.log('removed the password that an interrupted erase left');
}

/** Returns whether the drive was locked. */
export async function unlockAta(drive: AtaDrive): Promise<boolean> {
  if (!(await identify(drive))?.is('locked')) return false;
  await removePassword(drive, true);
  return true;
}

/** The erases that the drive offers, best first. Undefined if it is not an ATA drive. */
export async function ataErases(drive: Drive): Promise<DriveErase[] | undefined> {
  const found = await identify(drive);
  if (!found) return undefined;
  const { identity, security, is } = found;
  if (is('enabled') && !is('frozen')) await removePassword(drive, is('locked'));

  const sanitizes = SANITIZES.filter(({ feature }) => identity.includes(feature));
  if (sanitizes.length > 0) await awaitSanitize(drive, () => sanitizeState(drive));
  const erases: DriveErase[] = sanitizes.map(({ method, option }) => ({
    method,
    start: () => sanitize(drive, option),
  }));
  if (is('supported') && !is('frozen')) {
    const [method, command, name] = is('supported: enhanced erase')
      ? (['ata-enhanced-erase', '--security-erase-enhanced', 'ENHANCED SECURITY'] as const)
      : (['ata-erase', '--security-erase', 'SECURITY'] as const);
    const minutes = Number(new RegExp(`(\\d+)min for ${name} ERASE UNIT`).exec(security)?.[1] ?? 0);
    erases.push({ method, start: () => securityErase(drive, command, minutes) });
  }
  if (erases.length > 0) return erases;
  throw new Error(
    is('frozen')
      ? 'the firmware has frozen its security. Replug the drive, or turn the freeze off in setup'
      : 'it has no ATA sanitize or security erase',
  );
}
