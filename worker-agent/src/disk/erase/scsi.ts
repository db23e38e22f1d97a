import { awaitSanitize, type Drive, type DriveErase, type SanitizeState } from './drive.ts';

const SANITIZES = [
  { method: 'scsi-sanitize-crypto-erase', serviceAction: 3, option: '--crypto' },
  { method: 'scsi-sanitize-block-erase', serviceAction: 2, option: '--block' },
] as const;

/** This never reports a failure. The reads that verify the erase find one. */
async function sanitizeState({ path, run }: Drive): Promise<SanitizeState> {
  const percent = /Progress indication: ([\d.]+)%/.exec(await run('sg_requests', ['--progress', path]))?.[1];
  return percent ? { state: 'running', fraction: Number(percent) / 100 } : { state: 'idle' };
}

async function sanitize(drive: Drive, option: string): Promise<void> {
  const { path, run } = drive;
  await run('sg_sanitize', [option, '--ause', '--quick', '--early', path]);
  await awaitSanitize(drive, () => sanitizeState(drive));
  // After a failure this makes the drive accept writes again. After a success it does nothing.
  await run('sg_sanitize', ['--fail', '--quick', '--early', path]).catch(() => undefined);
}

/** The erases that the drive offers, best first. `units` is how many logical units its SCSI target has. */
export async function scsiErases(drive: Drive, units: number): Promise<DriveErase[]> {
  // A disk with two actuators shows as two units, and sanitizes both at once.
  if (units !== 1) throw new Error('it might erase the other logical units of its SCSI target too');
  const erases: DriveErase[] = [];
  for (const { method, serviceAction, option } of SANITIZES) {
    const answer = await drive.run('sg_opcodes', [`--opcode=0x48,${serviceAction}`, drive.path]).catch(() => '');
    if (answer.includes('Command is supported')) erases.push({ method, start: () => sanitize(drive, option) });
  }
  if (erases.length === 0) throw new Error('it has no SCSI sanitize');
  return erases;
}
