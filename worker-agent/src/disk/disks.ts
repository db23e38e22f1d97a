import type { Disk } from '../../../src/contract/protocol/wire.ts';

export interface LocalDisk extends Disk {
  /** What to open: `device` itself in the boot image, else the file or loop device that `--disk` maps to it. */
  path: string;
  kind: 'real' | 'loop' | 'file';
  /** On a SATA port. The kernel marks a disk in a hot-swap bay as removable, but it is the machine's own. */
  isOnSata?: boolean;
  isReadOnly?: boolean;
}

export interface Disks {
  list(): Promise<LocalDisk[]>;
  /** The disks that `list` leaves out: those that are read-only or report no size. */
  listUnwritable(): Promise<LocalDisk[]>;
  /** Makes every write so far durable. */
  flush(): Promise<void>;
}
