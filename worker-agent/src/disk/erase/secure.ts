import { realpath } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { entries } from '../../system/sysfs.ts';
import type { LocalDisk } from '../disks.ts';
import { ataErases } from './ata.ts';
import type { Drive, DriveErase } from './drive.ts';
import { nvmeErases } from './nvme.ts';
import { scsiErases } from './scsi.ts';

async function unitsOfTarget({ path }: LocalDisk): Promise<number> {
  const target = dirname(await realpath(`/sys/block/${basename(path)}/device`));
  return (await entries(target)).filter((name) => /^\d+(:\d+){3}$/.test(name)).length;
}

/**
 * The drive's own erases, best first. If it has none, the error says why. `chosen` is how many of the drive's devices
 * are to be erased. This changes no data.
 */
export async function findDriveErases(disk: LocalDisk, chosen: number, drive: Drive): Promise<DriveErase[]> {
  if (disk.kind !== 'real') throw new Error('it is a mapped file');
  // USB bridges time out or drop these commands half way, which can leave the drive locked.
  if (disk.removable && !disk.isOnSata) throw new Error('it is removable');
  if (disk.device.startsWith('/dev/nvme')) return nvmeErases(drive, chosen);
  if (!disk.device.startsWith('/dev/sd')) throw new Error('it is not an NVMe, ATA or SCSI drive');
  return (await ataErases(drive)) ?? scsiErases(drive, await unitsOfTarget(disk));
}
