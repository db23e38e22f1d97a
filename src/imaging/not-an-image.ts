import { isUtf8 } from 'node:buffer';
import { compressionOf, peek } from './format.ts';
import { HEAD, layoutOf } from './layout.ts';

// A raw image has no magic number. So other kinds of file are recognised here, before one of them overwrites a system.

const SECTOR = 512;
const hex = (text: string): string => Buffer.from(text, 'latin1').toString('hex');

/** Patterns over the first sector, in hex. */
const SIGNATURES = Object.entries({
  'a VMDK file': `${hex('KDMV')}|${hex('COWD')}`,
  'a VHD file': `${hex('vhdxfile')}|${hex('conectix')}`,
  'a VDI file': '.{128}7f10dabe',
  'a QED file': hex('QED\0'),
  'a Parallels disk': `${hex('WithoutFreeSpace')}|${hex('WithouFreSpacExt')}`,
  'a Proxmox backup': hex('VMA\0'),
  'an Android sparse image': '3aff26ed',
  'a WIM file': hex('MSWIM\0'),
  'a tar archive': `.{514}${hex('ustar')}`,
  'a zip archive': '504b(0304|0506|0708)',
  'a 7z archive': '377abcaf271c',
  'a RAR archive': hex('Rar!\x1a\x07'),
  'a cpio archive': `${hex('07070')}3[127]`,
  'a CAB archive': hex('MSCF\0\0\0\0'),
  'an ar archive or Debian package': hex('!<arch>\n'),
  'an RPM package': 'edabeedb',
  'an LZ4 file': '04224d18|02214c18',
  // It has no magic number: the usual properties and dictionary, or any with the mark for an unknown size.
  'an LZMA file': '5d0000.{16}0000|..00.{6}f{16}00',
  'an lzip file': hex('LZIP'),
  'an lzop file': hex('\x89LZO\0'),
  'a Snappy file': `ff060000${hex('sNaPpY')}`,
  'a compress (.Z) file': '1f9d[89]',
  'a zlib stream': '78(01|5e|9c|da)',
  'a program': `7f${hex('ELF')}`,
  'a kernel or an EFI program': `${hex('MZ')}(..){62,}${hex('PE\0\0')}`,
  'a PDF file': hex('%PDF-'),
  'a picture': `89${hex('PNG')}|ffd8ff(e0|e1|db)|${hex('GIF8')}3[79]61`,
  text: 'fffe(..00){8}|feff(00..){8}',
}).map(([what, pattern]) => ({ what, pattern: new RegExp(`^(${pattern})`) }));

/** No control bytes but white space and escapes, and either UTF-8 or mostly ASCII. */
function isText(data: Buffer): boolean {
  if (data.some((byte) => byte < 8 || (byte > 13 && byte < 32 && byte !== 27))) return false;
  return isUtf8(data) || data.filter((byte) => byte < 128).length > data.length * 0.75;
}

/** A short repeated pattern with no line break, such as a disk test writes. */
function isFill(data: Buffer): boolean {
  for (let period = 1; period <= Math.min(16, Math.ceil(data.length / 2)); period++)
    if (data.subarray(period).equals(data.subarray(0, -period))) return !data.subarray(0, period).includes('\n');
  return false;
}

/** What the content is, if it is clearly not a disk image. `head` is its start, as `peekContent` reads it. */
export function otherFormatOf(head: Buffer): string | undefined {
  if (head.length === 0) return 'empty';
  if (head.length >= SECTOR && layoutOf(Buffer.concat([head], Math.max(head.length, 16 * SECTOR)))) return undefined;
  if (compressionOf(head)) return 'a file that was compressed twice';
  const sector = head.toString('hex', 0, SECTOR);
  const known = SIGNATURES.find(({ pattern }) => pattern.test(sector));
  if (known) return known.what;
  const start = head.toString('utf8', 0, SECTOR).trimStart();
  if (/^<(!doctype html|html)/i.test(start)) return 'a web page';
  const hasBootSignature = sector.endsWith('55aa') && head.length >= SECTOR;
  if (hasBootSignature || isFill(head)) return undefined;
  if (!isText(head.subarray(0, HEAD))) return head.length < SECTOR ? 'shorter than one sector' : undefined;
  if (start.startsWith('version https://git-lfs')) return 'a Git LFS pointer';
  if (start.startsWith('<')) return 'XML or a web page';
  return /^[[{]/.test(start) ? 'JSON' : 'text';
}

export function assertImage(name: string, head: Buffer): void {
  const other = otherFormatOf(head);
  if (!other) return;
  const forInstaller = /^a (kernel|cpio)/.test(other)
    ? '. For an installer, add it with --type kernel or --type initrd'
    : '';
  throw new Error(
    `${name} is ${other}, not a disk image. Give a raw or qcow2 image, plain or compressed with gzip, xz, zstd or bzip2${forInstaller}`,
  );
}

/** Reads one sector, and more while it is all text. An image may begin with text, but not with a whole MiB of it. */
export async function peekContent(content: AsyncIterable<Buffer>): ReturnType<typeof peek> {
  let peeked = await peek(content, SECTOR);
  for (let length = SECTOR; length < HEAD && peeked.head.length >= length && isText(peeked.head); ) {
    length = Math.min(HEAD, 4 * peeked.head.length);
    peeked = await peek(peeked.all, length);
  }
  return peeked;
}
