import type { Problem } from '../../contract/schema/errors.ts';
import { valueAt } from '../../contract/schema/private-fields.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import { isMapping } from '../../contract/schema/validate.ts';

// Each of Tinkerbell's fields either takes effect or gets one of these warnings. schema.test.ts checks that.

export const unhonoured = (field: string, reason: string): Problem => ({
  field,
  message: `is not honoured: ${reason}`,
});

export const assumed = (field: string, outcome: string): Problem => ({ field, message: `is not given, so ${outcome}` });

const within = (at: string, path: string): string => (at ? `${at}.${path}` : path);

/** Warns of each path in `reasons` that is set in `object`. `at` is the object's own field name. */
export function unhonouredIn(object: unknown, at: string, reasons: Record<string, string>): Problem[] {
  return Object.entries(reasons).flatMap(([path, reason]) => {
    const value = valueAt(object, path.split('.'));
    const isGiven = typeof value === 'object' ? Object.keys(value ?? {}).length > 0 : value;
    return isGiven ? unhonoured(within(at, path), reason) : [];
  });
}

export function unknownIn(object: unknown, at: string, known: string[]): Problem[] {
  return Object.keys(isMapping(object) ? object : {})
    .filter((key) => !known.includes(key))
    .map((key) => ({
      field: within(at, key),
      message: "is not a field of Tinkerbell's, and has no effect",
      hint: didYouMean(key, known),
    }));
}

const REPEATABLE = /^(is not (honoured|given|a field)|says that the machine)/;
const MAX_REPEATS = 3;

/** A fleet's files may give the same warning for every machine. This keeps the first, and adds a count to it. */
export function groupRepeats(lists: Problem[][]): Problem[][] {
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
