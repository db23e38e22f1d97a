import type { Problem } from '../../contract/schema/errors.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import { isMapping } from '../../contract/schema/validate.ts';

// Each field of Tinkerbell's has its effect or gets one of these. test/integrations/tinkerbell/schema.test.ts holds them to that.

export const unhonoured = (field: string, reason: string): Problem => ({
  field,
  message: `is not honoured: ${reason}`,
});

export const assumed = (field: string, outcome: string): Problem => ({ field, message: `is not given, so ${outcome}` });

const within = (at: string, path: string): string => (at ? `${at}.${path}` : path);

/** As Go sees it, where an empty value is the same as none. */
export const isSet = (value: unknown): boolean =>
  typeof value === 'object' ? Object.values(value ?? {}).some(isSet) : Boolean(value);

/** For each path of `reasons` that is set in `holder`, which lies `at` that field. */
export function unhonouredIn(holder: unknown, at: string, reasons: Record<string, string>): Problem[] {
  return Object.entries(reasons).flatMap(([path, reason]) => {
    const value = path.split('.').reduce((inner, key) => Reflect.get(Object(inner), key), holder);
    const isGiven = typeof value === 'object' ? Object.keys(value ?? {}).length > 0 : value;
    return isGiven ? unhonoured(within(at, path), reason) : [];
  });
}

export function unknownIn(holder: unknown, at: string, known: string[]): Problem[] {
  return Object.keys(isMapping(holder) ? holder : {})
    .filter((key) => !known.includes(key))
    .map((key) => ({
      field: within(at, key),
      message: "is not a field of Tinkerbell's, and has no effect",
      hint: didYouMean(key, known),
    }));
}

const REPEATABLE = /^(is not (honoured|given|a field)|says that the machine)/;
const MAX_REPEATS = 3;

/** Where a fleet's files would give the same warning for each machine, only the first is left, with their number. */
export function condense(lists: Problem[][]): Problem[][] {
  const keyOf = ({ field = '', message }: Problem): string => `${field.replace(/\[\d+\]/g, '')} ${message}`;
  const groups = new Map<string, { first: Problem; count: number }>();
  for (const warning of lists.flat().filter(({ message }) => REPEATABLE.test(message))) {
    const { first = warning, count = 0 } = groups.get(keyOf(warning)) ?? {};
    groups.set(keyOf(warning), { first, count: count + 1 });
  }
  return lists.map((list) =>
    list.flatMap((warning) => {
      const { first, count = 0 } = groups.get(keyOf(warning)) ?? {};
      if (count <= MAX_REPEATS) return warning;
      return warning === first ? { ...warning, message: `${warning.message} (and in ${count - 1} more places)` } : [];
    }),
  );
}
