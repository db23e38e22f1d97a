import { parseSize } from '../protocol/scalars.ts';

// A demand is written as the hardware is labelled, and a machine reports slightly different numbers.

const MiB = 2 ** 20;
/** Fitted memory is a whole number of these. The kernel's total almost never is. */
const MEMORY_STEP = 128 * MiB;
/** Drives and RAID controllers differ from the label by up to about 0.1%. The nearest labels are 2% apart. */
const DISK_TOLERANCE = 0.005;

/**
 * An agent that cannot read the firmware's table reports the kernel's total, which lacks what the firmware and the
 * kernel keep: up to 5%, and more on a small machine. The roundest size in that range is what is fitted.
 */
export function fittedMemory(reported: number): number {
  if (reported % MEMORY_STEP === 0) return reported;
  const most = reported / 0.95 + Math.min(512 * MiB, reported / 8);
  for (let step = 2 ** Math.ceil(Math.log2(most)); step >= MEMORY_STEP; step /= 2) {
    const rounded = Math.ceil(reported / step) * step;
    if (rounded <= most) return rounded;
  }
  return Math.ceil(reported / MEMORY_STEP) * MEMORY_STEP;
}

const hasUnit = (value: string): boolean => /[kmgtp]/i.test(value);

/** How far a machine's number is above the demanded `value`, and 0 when it is what that value means. */
export function excess(field: string, found: number, value: string): number {
  switch (field) {
    case 'inventory.memory':
      // A memory module labelled 64GB holds 64 GiB.
      return found - (parseSize(value.replace(/([kmgtp])b\s*$/i, '$1iB')) ?? 0);
    case 'inventory.nicSpeed':
      // It is reported in Mbit/s, and 10G is 10,000 of those.
      return (
        found - (hasUnit(value) ? (parseSize(value.replace(/i?b?\s*$/i, 'B')) ?? 0) / 1e6 : (parseSize(value) ?? 0))
      );
    case 'inventory.storage':
    case 'inventory.largestDisk': {
      const wanted = parseSize(value) ?? 0;
      return hasUnit(value) && Math.abs(found - wanted) <= wanted * DISK_TOLERANCE ? 0 : found - wanted;
    }
    default:
      return found - (parseSize(value) ?? 0);
  }
}
