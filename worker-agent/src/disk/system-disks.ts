import { readFile, realpath } from 'node:fs/promises';
import { runProgram } from '../system/program.ts';
import { attribute, entries, geometryOf } from '../system/sysfs.ts';
import type { Disks, LocalDisk } from './disks.ts';
import { syncFile } from './raw.ts';

const NOT_DISKS = /^(sr\d+|fd\d+|mmcblk\d+(boot\d+|rpmb))$/;

async function vitalProductData(directory: string, page: string): Promise<Buffer> {
  return readFile(`${directory}/device/vpd_pg${page}`).catch(() => Buffer.alloc(0));
}

function printable(field: Buffer): string {
  return field
    .toString('latin1')
    .replace(/[^ -~]/g, '')
    .trim();
}

/** SCSI cuts a SATA model to 16 characters. Page 0x89 holds IDENTIFY DEVICE from byte 60, with all 40 in words 27-46. */
async function ataModel(directory: string): Promise<string> {
  const field = (await vitalProductData(directory, '89')).subarray(60 + 54, 60 + 94);
  return field.length === 40 ? printable(field.swap16()) : '';
}

async function readDisk(directory: string, name: string, writable: boolean): Promise<LocalDisk | undefined> {
  const read = (path: string): Promise<string> => attribute(`${directory}/${path}`);
  // Loop, RAID and device-mapper devices have no hardware behind them.
  const hardware = await realpath(`${directory}/device`).catch(() => undefined);
  if (!hardware || NOT_DISKS.test(name)) return undefined;
  const { size, sectorSize } = await geometryOf(directory);
  const isReadOnly = (await read('ro')) === '1' || undefined;
  if ((await read('hidden')) === '1' || writable !== (size > 0 && !isReadOnly)) return undefined;
  const wwid = (await read('wwid')) || (await read('device/wwid'));
  const device = `/dev/${name.replaceAll('!', '/')}`;
  return {
    device,
    path: device,
    kind: 'real',
    size,
    serial:
      (await read('serial')) ||
      (await read('device/serial')) ||
      printable((await vitalProductData(directory, '80')).subarray(4)),
    // The other forms (t10., nvme.) are made up from the model and the serial.
    wwn: /^(naa|eui|uuid)\./.test(wwid) ? wwid.replace('naa.', '0x') : '',
    model: (await ataModel(directory)) || (await read('device/model')) || (await read('device/name')),
    rotational: (await read('queue/rotational')) === '1',
    // Virtual media and many USB drives claim to be fixed. So does every SD card, which may hold a board's firmware.
    removable:
      (await read('removable')) === '1' || /\/usb\d+\//.test(hardware) || (await read('device/type')).startsWith('SD'),
    isReadOnly,
    isOnSata: /\/ata\d+\//.test(hardware) || undefined,
    sectorSize,
  };
}

/** The disks in a sysfs `block` directory: the writable ones, or with `writable: false` the others. */
export async function readDisks(block: string, { writable = true } = {}): Promise<LocalDisk[]> {
  const disks = await Promise.all((await entries(block)).map((name) => readDisk(`${block}/${name}`, name, writable)));
  return disks.filter((disk) => disk !== undefined);
}

/** The machine's real disks. For the boot image only. */
export function systemDisks(): Disks {
  const list = (): Promise<LocalDisk[]> => readDisks('/sys/block');
  return {
    list,
    listUnwritable: () => readDisks('/sys/block', { writable: false }),
    async flush() {
      await runProgram('sync', []);
      await Promise.all((await list()).map((disk) => syncFile(disk.path)));
    },
  };
}
