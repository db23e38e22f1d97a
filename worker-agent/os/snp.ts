import { IngotError } from '../../src/contract/schema/errors.ts';

/** iPXE's `struct efi_driver`: a pointer to its name, and four to functions. */
const DRIVER_BYTES = 5 * 8;
/** The table of them, in the order in which iPXE offers each a device. All but the first use the firmware's drivers. */
const DRIVERS = ['PCI', 'NII', 'SNP', 'MNP'];

const headerOf = (file: Buffer): number => file.readUInt32LE(0x3c);

/** The sections of a PE file. */
function sectionsOf(file: Buffer): { name: string; address: number; size: number; offset: number }[] {
  const header = headerOf(file);
  return Array.from({ length: file.readUInt16LE(header + 6) }, (_, index) => {
    const at = header + 24 + file.readUInt16LE(header + 20) + 40 * index;
    const field = (offset: number): number => file.readUInt32LE(at + offset);
    const name = file.toString('latin1', at, at + 8).replaceAll('\0', '');
    return { name, address: field(12), size: field(16), offset: field(20) };
  });
}

/** Returns a function that gives the place in a 64-bit PE file to which a pointer in it leads. */
function pointerReader(file: Buffer): (at: number) => number | undefined {
  const base = file.readBigUInt64LE(headerOf(file) + 48);
  const sections = sectionsOf(file);
  return (at) => {
    const target = Number(file.readBigUInt64LE(at) - base);
    const section = sections.find(({ address, size }) => target >= address && target < address + size);
    return section && section.offset + target - section.address;
  };
}

/**
 * Makes what iPXE calls snp.efi, which Debian does not ship, out of its ipxe.efi. That takes every NIC and USB
 * controller whose PCI id it knows away from the firmware, although its own driver may not work with the model. With
 * its PCI driver replaced by the next in the table, it takes none, and uses each NIC through the firmware's driver.
 */
export function withFirmwareDrivers(ipxe: Buffer): Buffer {
  const follow = pointerReader(ipxe);
  const isDriver = (at: number, name: string): boolean => {
    const text = follow(at);
    return text !== undefined && ipxe.toString('latin1', text, text + name.length + 1) === `${name}\0`;
  };
  for (let at = 0; at + DRIVERS.length * DRIVER_BYTES <= ipxe.length; at += 8) {
    if (!DRIVERS.every((name, index) => isDriver(at + index * DRIVER_BYTES, name))) continue;
    const result = Buffer.from(ipxe);
    ipxe.copy(result, at, at + DRIVER_BYTES, at + 2 * DRIVER_BYTES);
    return result;
  }
  throw new IngotError('failed', "Debian's iPXE has changed: its table of drivers cannot be found. Upgrade Ingot");
}

const ARM64 = { waitForInterrupt: 0xd503207f, noOperation: 0xd503201f };

/**
 * When it is idle, iPXE for arm64 waits for an interrupt. U-Boot enables none, so it would wait for ever. U-Boot's
 * manual has iPXE built with NAP_NULL, which leaves that instruction out. This does the same to Debian's build.
 */
export function withoutSleep(ipxe: Buffer): Buffer {
  const result = Buffer.from(ipxe);
  const code = sectionsOf(ipxe).find(({ name }) => name === '.text') ?? { offset: 0, size: 0 };
  for (let at = code.offset; at < code.offset + code.size; at += 4) {
    if (ipxe.readUInt32LE(at) === ARM64.waitForInterrupt) result.writeUInt32LE(ARM64.noOperation, at);
  }
  return result;
}
