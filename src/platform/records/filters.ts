import { refusal } from '../../contract/schema/errors.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import type { Filter } from './kind.ts';

/** A filter on a column that holds one of a few words. */
export function oneOf(column: string, words: readonly string[]): Filter {
  return {
    description: `One ${column}, or several separated by commas.`,
    where: async (value, bind) => {
      const wanted = value.split(',');
      const unknown = wanted.find((word) => !words.includes(word));
      if (unknown !== undefined)
        throw refusal('invalid', [{ message: `"${unknown}" is not a ${column}`, hint: didYouMean(unknown, words) }]);
      // Not `= any()`, with which PostgreSQL would not read one word's rows from an index in order.
      return `${column} in (${wanted.map(bind).join(', ')})`;
    },
  };
}
