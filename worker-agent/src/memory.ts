import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';

// The numbers are those of the SMBIOS specification (DMTF DSP0134), sections 7.17 and 7.18.
const MEMORY_ARRAY = 16;
const MEMORY_DEVICE = 17;
const END_OF_TABLE = 127;
const USED_AS_SYSTEM_MEMORY = 3;
const NON_VOLATILE = 1 << 12;
const SIZE_UNKNOWN = 0xffff;
const SIZE_EXTENDED = 0x7fff;
const SIZE_IN_KIB = 0x8000;

/** The fields of each structure. Its texts follow them, and end with two zero bytes. */
function* structuresOf(table: Buffer): Generator<Buffer> {
  for (let at = 0; at + 4 <= table.length && table[at] !== END_OF_TABLE; ) {
    const fieldsEnd = at + table.readUInt8(at + 1);
    const textsEnd = table.indexOf('\0\0', fieldsEnd);
    if (textsEnd < 0) return;
    yield table.subarray(at, fieldsEnd);
    at = textsEnd + 2;
  }
}

function sizeOf(device: Buffer): number {
  const size = device.readUInt16LE(0x0c);
  if (size === SIZE_UNKNOWN) return Number.NaN;
  if (size === SIZE_EXTENDED && device.length >= 0x20) return device.readUInt32LE(0x1c) * 2 ** 20;
  return size & SIZE_IN_KIB ? (size - SIZE_IN_KIB) * 2 ** 10 : size * 2 ** 20;
}

/** The bytes in the memory modules that an SMBIOS table lists, or `usable` if the table cannot be right. */
export function memoryIn(table: Buffer, usable: number): number {
  const structures = [...structuresOf(table)];
  const arrays = structures
    .filter((each) => each[0] === MEMORY_ARRAY && each[5] === USED_AS_SYSTEM_MEMORY)
    .map((array) => array.readUInt16LE(2));
  const installed = structures
    .filter((each) => each[0] === MEMORY_DEVICE && each.length >= 0x15)
    .filter((device) => arrays.includes(device.readUInt16LE(4)) && !(device.readUInt16LE(0x13) & NON_VOLATILE))
    .reduce((sum, device) => sum + sizeOf(device), 0);
  // If half of the memory is disabled or mirrored, a claim for the installed size would not get what it asks for.
  return installed >= usable && installed < 2 * usable ? installed : usable;
}

/** The size of the memory modules. If the firmware does not list them, the kernel's total, which is a little less. */
export function installedMemory(): number {
  try {
    return memoryIn(readFileSync('/sys/firmware/dmi/tables/DMI'), totalmem());
  } catch {
    return totalmem();
  }
}
