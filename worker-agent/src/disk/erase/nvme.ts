import { awaitSanitize, type Drive, type DriveErase, type SanitizeState } from './drive.ts';

// Fields of Identify Controller, in the NVMe base specification.
const OACS_FORMAT = 0b0010;
const OACS_NAMESPACE_MANAGEMENT = 0b1000;
const FNA_ALL_NAMESPACES = 0b011;
const FNA_CRYPTO_ERASE = 0b100;
const SANITIZES = [
  { method: 'nvme-sanitize-crypto-erase', capability: 0b01, action: 4 },
  { method: 'nvme-sanitize-block-erase', capability: 0b10, action: 2 },
] as const;
const EXIT_FAILURE_MODE = 1;
/** nvme-cli's default of 10 minutes is too short for a large drive. */
const FORMAT_TIMEOUT_MS = 4 * 3_600_000;

async function identify<Field extends string>({ path, run }: Drive, what: string): Promise<Record<Field, number>> {
  return JSON.parse(await run('nvme', [what, path, '--output-format=json']));
}

async function sanitizeState({ path, run }: Drive): Promise<SanitizeState> {
  const log = await run('nvme', ['sanitize-log', path]);
  const field = (name: string): number => Number(new RegExp(`\\(${name}\\) *: *(\\w+)`).exec(log)?.[1]);
  const status = field('SSTAT') & 0b111;
  if (status === 2) return { state: 'running', fraction: field('SPROG') / 65_536 };
  return { state: status === 3 ? 'failed' : 'idle' };
}

async function sanitize(drive: Drive, action: number): Promise<void> {
  const { path, run } = drive;
  // Without --ause, a drive whose sanitize failed would refuse the overwrite that comes next.
  await run('nvme', ['sanitize', path, `--sanact=${action}`, '--ause']);
  if ((await awaitSanitize(drive, () => sanitizeState(drive))) === 'idle') return;
  await run('nvme', ['sanitize', path, `--sanact=${EXIT_FAILURE_MODE}`]);
  throw new Error('the drive reports that it failed');
}

/** A format also sets the sector size and the protection information, so this passes the current settings. */
async function format(drive: Drive, secureEraseSetting: number): Promise<void> {
  const { flbas, dps } = await identify<'flbas' | 'dps'>(drive, 'id-ns');
  await drive.run('nvme', [
    'format',
    drive.path,
    `--ses=${secureEraseSetting}`,
    `--lbaf=${(flbas & 0x0f) | ((flbas & 0x60) >> 1)}`,
    `--ms=${(flbas >> 4) & 1}`,
    `--pi=${dps & 0b111}`,
    `--pil=${(dps >> 3) & 1}`,
    `--timeout=${FORMAT_TIMEOUT_MS}`,
    '--force',
  ]);
}

/**
 * The erases that may be used, best first. `chosen` is how many of the drive's namespaces are to be erased. A sanitize,
 * and on some drives a format, erases every namespace, including those to keep and those of another host.
 */
export async function nvmeErases(drive: Drive, chosen: number): Promise<DriveErase[]> {
  const { oacs, fna, sanicap } = await identify<'oacs' | 'fna' | 'sanicap'>(drive, 'id-ctrl');
  const list = await drive.run('nvme', ['list-ns', drive.path, ...(oacs & OACS_NAMESPACE_MANAGEMENT ? ['--all'] : [])]);
  const isWholeDrive = list.match(/^\[\s*\d+\]:/gm)?.length === chosen;

  const sanitizes = SANITIZES.filter(({ capability }) => sanicap & capability);
  if (sanitizes.length > 0) await awaitSanitize(drive, () => sanitizeState(drive));
  const erases: DriveErase[] = sanitizes.map(({ method, action }) => ({
    method,
    reachesAllNamespaces: true,
    start: () => sanitize(drive, action),
  }));
  if (oacs & OACS_FORMAT) {
    const reachesAllNamespaces = Boolean(fna & FNA_ALL_NAMESPACES);
    if (fna & FNA_CRYPTO_ERASE)
      erases.push({ method: 'nvme-crypto-erase', reachesAllNamespaces, start: () => format(drive, 2) });
    erases.push({ method: 'nvme-user-data-erase', reachesAllNamespaces, start: () => format(drive, 1) });
  }
  const allowed = erases.filter(({ reachesAllNamespaces }) => isWholeDrive || !reachesAllNamespaces);
  if (allowed.length > 0) return allowed;
  throw new Error(erases.length > 0 ? 'it would erase its other namespaces too' : 'it can neither sanitize nor format');
}
