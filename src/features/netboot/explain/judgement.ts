// What the verdicts on every kind of boot share.

import type { Explanation, Stage } from '../../../contract/schema/explain.ts';

export type Verdict = Pick<Explanation, 'summary' | 'reached' | 'expected' | 'causes'>;

/** Each replica makes an offer, and no firmware restarts faster than this. */
export const LATE_OFFER_MS = 5000;

export function stuck(
  summary: string,
  reached: Stage | undefined,
  expected: Stage,
  causes: Verdict['causes'],
): Verdict {
  return { summary, reached, expected, causes };
}

export const capitalize = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
