import { MiB } from '../contract/protocol/scalars.ts';

/** How much of a disk's start holds its partition table and boot code. */
export const HEAD = MiB;

/** What an image's partition table says of the disk that it was made for. */
export interface Layout {
  table: 'gpt' | 'mbr';
  sectorSize: number;
  /** The offset just after the last partition on the disk. */
  end: number;
  /** The size of that disk, as far as the table tells. */
  diskSize: number;
}

const GPT_SIGNATURE = 'EFI PART';
const PROTECTIVE = 0xee;

/** UEFI 2.10, 5.3: the header is in the second sector, so its position shows the sector size. */
function gptLayout(head: Buffer, sectorSize: number): Layout | undefined {
  if (head.toString('latin1', sectorSize, sectorSize + 8) !== GPT_SIGNATURE) return undefined;
  const first = Number(head.readBigUInt64LE(sectorSize + 72)) * sectorSize;
  const count = head.readUInt32LE(sectorSize + 80);
  const stride = Math.max(128, head.readUInt32LE(sectorSize + 84));
  let end = 0;
  for (let at = first; at < first + count * stride && at + stride <= head.length; at += stride) {
    const used = head.subarray(at, at + 16).some((byte) => byte !== 0);
    if (used) end = Math.max(end, (Number(head.readBigUInt64LE(at + 40)) + 1) * sectorSize);
  }
  const backupEnd = (Number(head.readBigUInt64LE(sectorSize + 32)) + 1) * sectorSize;
  return { table: 'gpt', sectorSize, end, diskSize: Math.max(end, backupEnd) };
}

/** An MBR does not record its sector size. Images are made for 512 bytes. */
function mbrLayout(head: Buffer): Layout | undefined {
  const entries = [446, 462, 478, 494].map((at) => head.subarray(at, at + 16));
  // A filesystem's boot sector has the same signature, but code or text where the boot flags would be.
  if (head.readUInt16BE(510) !== 0x55aa || entries.some((entry) => entry.readUInt8(0) & 0x7f)) return undefined;
  const used = entries.filter((entry) => entry[4] !== 0 && entry[4] !== PROTECTIVE);
  const ends = used.map((entry) => (entry.readUInt32LE(8) + entry.readUInt32LE(12)) * 512);
  const end = Math.max(0, ...ends);
  return end ? { table: 'mbr', sectorSize: 512, end, diskSize: end } : undefined;
}

/** Reads the table in an image's first MiB. Undefined for an image with none, such as a bare filesystem. */
export function layoutOf(head: Buffer): Layout | undefined {
  return gptLayout(head, 512) ?? gptLayout(head, 4096) ?? mbrLayout(head);
}

/** Why an image whose table counts sectors of this size does not work on a disk. */
export function sectorSizeProblem(
  counted: number | undefined,
  { device, sectorSize }: { device: string; sectorSize: number },
): { text: string; remedy: string } | undefined {
  if (!counted || counted === sectorSize) return undefined;
  const found = `${device} has ${sectorSize}-byte sectors${sectorSize === 4096 ? ' (4Kn)' : ''}`;
  return {
    text: `the image's partition table counts ${counted}-byte sectors, but ${found}, so no partition would be found`,
    remedy: `Use an image made for this sector size, as by ingot image build --sector-size ${sectorSize}, or another disk`,
  };
}

/** Raw images have no end mark, so only their partition table can show that one was cut short. */
export function assertWhole(layout: Layout | undefined, size: number): void {
  if (!layout || layout.end <= size) return;
  throw new Error(
    `The image is truncated: its partitions end at byte ${layout.end}, but it has only ${size}. Fetch or build it again`,
  );
}
