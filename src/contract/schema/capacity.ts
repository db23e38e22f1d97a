import { parseSize } from '../protocol/scalars.ts';

// Users ask for the size on the hardware's label, but a machine reports a slightly different number.

const MiB = 2 ** 20;
/** Installed memory is a multiple of this. The kernel's total almost never is. */
const MEMORY_STEP = 128 * MiB;
/** Drives and RAID controllers differ from the label by up to about 0.1%. The closest label sizes are 2% apart. */
const DISK_TOLERANCE = 0.005;

/**
 * An agent that cannot read the firmware's table reports the kernel's total, which lacks what the firmware and the
 * kernel reserve: up to 5%, and more on a small machine. The roundest size in that range is the installed memory.
 */
export function fittedMemory(reported: number): number {
  if (reported % MEMORY_STEP === 0) return reported;
  const max = reported / 0.95 + Math.min(512 * MiB, reported / 8);
  for (let step = 2 ** Math.ceil(Math.log2(max)); step >= MEMORY_STEP; step /= 2) {
    const rounded = Math.ceil(reported / step) * step;
    if (rounded <= max) return rounded;
  }
  return Math.ceil(reported / MEMORY_STEP) * MEMORY_STEP;
}

const hasUnit = (value: string): boolean => /[kmgtp]/i.test(value);
const sizeOf = (value: string): number => parseSize(value) ?? 0;

/** How far a machine's number is above the wanted `value`. It is 0 if the number matches that label. */
export function excess(field: string, found: number, value: string): number {
  switch (field) {
    case 'inventory.memory':
      // A memory module labelled 64GB holds 64 GiB.
      return found - sizeOf(value.replace(/([kmgtp])b\s*$/i, '$1iB'));
    case 'inventory.nicSpeed':
      // It is reported in Mbit/s, and 10G is 10,000 of those.
      return found - (hasUnit(value) ? sizeOf(value.replace(/i?b?\s*$/i, 'B')) / 1e6 : sizeOf(value));
    case 'inventory.storage':
    case 'inventory.largestDisk': {
      const wanted = sizeOf(value);
      return hasUnit(value) && Math.abs(found - wanted) <= wanted * DISK_TOLERANCE ? 0 : found - wanted;
    }
    default:
      return found - sizeOf(value);
  }
}
