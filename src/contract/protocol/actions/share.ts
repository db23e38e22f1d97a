import { z } from 'zod';
import { parseSize, text } from '../scalars.ts';
import { refuse } from './volume.ts';

/** The percentage in `25%`; undefined for any other text. */
export function parsePercent(written: string): number | undefined {
  return /^\d+(\.\d+)?%$/.test(written) ? Number.parseFloat(written) : undefined;
}

function isShare(written: string): boolean {
  const percent = parsePercent(written);
  if (percent !== undefined) return percent > 0 && percent <= 100;
  return written === 'rest' || (parseSize(written) ?? 0) >= 2 ** 20;
}

/** A part of a disk or of a volume group. */
export const share = text(
  z.string().refine(isShare, 'must be a size of at least 1MiB (such as 512MiB or 20GB), a percentage or "rest"'),
).describe('Such as `512MiB`, `20GB`, `25%` or `rest`.');

/** Refuses shares that no disk could hold, however large. */
export function checkShares(context: z.RefinementCtx, field: string, items: { size: string }[]): void {
  const shares = items.map(({ size }) => size);
  const second = shares.indexOf('rest', shares.indexOf('rest') + 1);
  if (second >= 0) refuse(context, [field, second, 'size'], 'only one size can be "rest"');
  const percents = shares.map(parsePercent).filter((percent) => percent !== undefined);
  const total = Number(percents.reduce((sum, percent) => sum + percent, 0).toFixed(6));
  if (total > 100) refuse(context, [field], `the sizes add up to ${total}%`);
  else if (total === 100 && percents.length < shares.length) {
    refuse(context, [field], 'the percentages add up to 100% and leave nothing for the others. Use "rest" for one');
  }
}
