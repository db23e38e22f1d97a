import type { ActionContext } from '../../context.ts';
import { runProgram } from '../../system/program.ts';
import type { LocalDisk } from '../disks.ts';
import { rereadPartitionTable } from '../partition-table.ts';
import { withFile } from '../raw.ts';
import { unlockAta } from './ata.ts';

function isReadable({ path }: LocalDisk): Promise<boolean> {
  return withFile(path, 'r', async (file) => (await file.read(Buffer.alloc(1), 0, 1, 0)).bytesRead > 0).catch(
    () => false,
  );
}

/**
 * For a disk that is about to be overwritten. A power cut during an ATA security erase leaves the drive locked with
 * Ingot's password, and it then refuses every read and write. A disk that can be read gets no ATA command.
 */
export async function unlockAfterCutErase(disk: LocalDisk, { signal, log }: ActionContext): Promise<void> {
  if (disk.kind !== 'real' || !disk.device.startsWith('/dev/sd') || (await isReadable(disk))) return;
  const drive = { path: disk.path, run: runProgram, log: (line: string) => log(`${disk.device}: ${line}`) };
  const wasLocked = await unlockAta(drive).catch((error: Error) => {
    throw new Error(`${disk.device} is locked: ${error.message}`);
  });
  if (!wasLocked) return;
  // The backports' libata gives a locked drive no size, and does not notice that it was unlocked.
  if (disk.size === 0)
    throw new Error(
      `${disk.device} was locked by an interrupted erase, and is unlocked now. Restart the machine and try again`,
    );
  await rereadPartitionTable(disk, signal);
}
