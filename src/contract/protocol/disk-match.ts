import type { DiskSelector } from './machine.ts';
import { bytes } from './scalars.ts';
import type { Disk } from './wire.ts';

/** sysfs writes `naa.5000c5…`, lsblk `0x5000c5…` and the drive's label `5000C5…`. */
function bareWwn(wwn: string): string {
  return wwn.toLowerCase().replace(/^(naa\.|eui\.|0x)|[:-]/g, '');
}

/** udev writes a space as an underscore. */
function bareText(text: string): string {
  return text.trim().replace(/[\s_]+/g, '_');
}

/** There is no udev in the boot image, so its /dev/disk/by-id names are worked out from the disk's identity. */
function hasPath({ device, serial, wwn, model }: Disk, path: string): boolean {
  const [, bus, id = ''] = /^\/dev\/disk\/by-id\/([a-z]+)-(.+)$/.exec(path) ?? [];
  if (!bus) return path === device;
  if (wwn && bareWwn(bus === 'scsi' ? id.slice(1) : id) === bareWwn(wwn)) return true;
  return serial !== '' && bareText(id) === bareText(bus === 'virtio' ? serial : `${model} ${serial}`);
}

export function matches(
  disk: Disk,
  { device, serial, wwn, model, minSize, maxSize, rotational }: DiskSelector,
): boolean {
  return (
    (device === undefined || hasPath(disk, device)) &&
    (serial === undefined || (disk.serial !== '' && bareText(serial) === bareText(disk.serial))) &&
    (wwn === undefined || (disk.wwn !== '' && bareWwn(wwn) === bareWwn(disk.wwn))) &&
    (model === undefined || bareText(model).toLowerCase() === bareText(disk.model).toLowerCase()) &&
    (minSize === undefined || disk.size >= bytes(minSize)) &&
    (maxSize === undefined || disk.size <= bytes(maxSize)) &&
    (rotational === undefined || rotational === disk.rotational) &&
    // A USB stick or a BMC's virtual media is only ever chosen by name.
    (!disk.removable || (device ?? serial ?? wwn ?? model) !== undefined)
  );
}
