// The format is described in QEMU's docs/interop/qcow2.

export interface Qcow2Header {
  clusterBits: number;
  clusterSize: number;
  /** The size of the disk that the image holds. */
  size: number;
  l1Offset: number;
  l1Entries: number;
  compression: 'deflate' | 'zstd';
}

const HEADER_BYTES = 105;
const FEATURES = { dirty: 1n, corrupt: 2n, dataFile: 4n, compressionType: 8n, extendedL2: 16n };

export function corrupt(detail: string): Error {
  return new Error(`The qcow2 image is truncated or corrupt: ${detail}. Check it with \`qemu-img check\``);
}

function unsupported(detail: string): Error {
  return new Error(`The qcow2 image ${detail}. Make a plain one with \`qemu-img convert -O qcow2\``);
}

export function parseHeader(head: Buffer): Qcow2Header {
  if (head.length < HEADER_BYTES) throw corrupt('it ends inside its header');
  const version = head.readUInt32BE(4);
  if (version !== 2 && version !== 3) throw unsupported(`has version ${version}`);
  if (head.readBigUInt64BE(8) !== 0n) throw unsupported('needs a backing file');
  if (head.readUInt32BE(32) !== 0) throw unsupported('is encrypted');

  // A dirty image has stale reference counts, which a reader never uses.
  const features = version === 3 ? head.readBigUInt64BE(72) & ~FEATURES.dirty : 0n;
  if (features & FEATURES.corrupt) throw corrupt('QEMU has marked it as corrupt');
  if (features & FEATURES.dataFile) throw unsupported('keeps its data in another file');
  if (features & FEATURES.extendedL2) throw unsupported('has extended L2 entries');
  const zstd = features === FEATURES.compressionType && head[104] === 1;
  if (features && !zstd) throw unsupported('uses a feature that Ingot does not know');

  const clusterBits = head.readUInt32BE(20);
  if (clusterBits < 9 || clusterBits > 21) throw corrupt(`its clusters have 2^${clusterBits} bytes`);
  const clusterSize = 2 ** clusterBits;
  const size = Number(head.readBigUInt64BE(24));
  const l1Entries = Math.ceil(size / (clusterSize * (clusterSize / 8)));
  if (size === 0) throw corrupt('its disk size is 0');
  if (l1Entries > head.readUInt32BE(36)) throw corrupt('its L1 table is too short for its size');
  const l1Offset = Number(head.readBigUInt64BE(40));
  return { clusterBits, clusterSize, size, l1Offset, l1Entries, compression: zstd ? 'zstd' : 'deflate' };
}
