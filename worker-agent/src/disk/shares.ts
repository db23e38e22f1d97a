import { parsePercent } from '../../../src/contract/protocol/actions/share.ts';
import { bytes, formatBytes } from '../../../src/contract/protocol/scalars.ts';

/** Bytes for each share of `space`, in whole units: sizes round up, percentages down. Throws if they do not fit. */
export function divide(items: { size: string }[], space: number, unit: number, place: string): number[] {
  const shares = items.map(({ size }) => size);
  const units = Math.max(0, Math.floor(space / unit));
  const counts = shares.map((share) => {
    if (share === 'rest') return 1;
    const percent = parsePercent(share);
    return percent ? Math.max(1, Math.floor((units * percent) / 100)) : Math.ceil(bytes(share) / unit);
  });
  const needed = counts.reduce((sum, count) => sum + count, 0);
  if (needed > units) {
    const short = formatBytes((needed - units) * unit);
    throw new Error(
      `${place} is ${short} too small for ${shares.join(' + ')}: it has ${formatBytes(units * unit)} available`,
    );
  }
  return counts.map((count, index) => (shares[index] === 'rest' ? count + units - needed : count) * unit);
}
