// `missingkey=error` does not cover `index`, which returns nil, and Go prints nil as `<no value>` or `<nil>`. A template
// may test or replace such a value. So it is traced through pipes and variables, and is an error only if printed.
import { closest } from '../../../contract/schema/suggest.ts';
import { TemplateError } from './budget.ts';
import { show } from './fmt.ts';
import { type Dict, Struct, type Value } from './values.ts';

export class UnknownKey extends TemplateError {
  constructor(
    readonly container: Dict | Struct,
    readonly key: string,
    path: string,
  ) {
    const [noun, fields] = container instanceof Struct ? ['field', container.fields] : ['key', container];
    const names = [...fields.keys()].slice(0, 200);
    const guess = names.find((other) => other.toLowerCase() === key.toLowerCase()) ?? closest(key, names);
    super(`${path}: there is no ${noun} "${key}"`, undefined, guess && `Did you mean "${guess}"?`);
  }
}

/** Makes the error for a missing value. Most missing values are never printed, so the error is made only on demand. */
export type Missing = (() => TemplateError) | undefined;

export interface Traced {
  value: Value;
  /** Set if the value is missing, or was made from a missing one. */
  missing?: Missing;
}

/** The first key that a call of `index` does not find. */
export function missingFromIndex([root = null, ...keys]: Value[]): Missing {
  let item = root;
  for (const key of keys) {
    const container = item;
    if (container instanceof Map) {
      item = container.get(show(key)) ?? null;
      if (item === null) return () => new UnknownKey(container, show(key), 'index');
    } else item = Array.isArray(container) ? (container[Number(key)] ?? null) : null;
  }
  return undefined;
}

const CHOOSERS = new Set(['default', 'coalesce', 'ternary']);

/** A function's result is missing if an argument is, unless the result is a boolean or a fallback that was chosen. */
export function missingFromArguments(name: string, args: Traced[], result: Value): Missing {
  const isReplaced = CHOOSERS.has(name) && args.some(({ value, missing }) => value === result && !missing);
  if (typeof result === 'boolean' || isReplaced) return undefined;
  // A list or dictionary may contain nil, to be tested or left out later.
  const isCollection = typeof result === 'object' && result !== null;
  return args.find(({ value, missing }) => missing && !(isCollection && value === null))?.missing;
}
