import { closest } from '../../../contract/schema/suggest.ts';
import { TemplateError } from './budget.ts';
import { show } from './fmt.ts';
import { Struct, type Value } from './values.ts';

// `missingkey=error` does not cover `index`, which gives nil, and Go prints that as `<no value>` or `<nil>`. A template
// may test such a value or replace it, so it is followed through pipes and variables, and is a fault only when written.

export class MissingKey extends TemplateError {
  constructor(
    readonly holder: Value,
    readonly key: string,
    path: string,
  ) {
    const fields = holder instanceof Struct ? holder.fields : holder instanceof Map ? holder : new Map();
    const names = [...fields.keys()].slice(0, 200);
    const guess = names.find((other) => other.toLowerCase() === key.toLowerCase()) ?? closest(key, names);
    super(
      `${path}: there is no ${holder instanceof Struct ? 'field' : 'key'} "${key}"`,
      undefined,
      guess && `Did you mean "${guess}"?`,
    );
  }
}

export interface Traced {
  value: Value;
  /** Set if the value was made from one that is missing. Most are never written, so the error is made late. */
  lacks?: () => TemplateError;
}

export function lookedUp([first, ...keys]: Traced[]): Traced['lacks'] {
  let holder = first?.value ?? null;
  for (const { value: key } of keys) {
    const held = holder;
    if (held instanceof Map && (held.get(show(key)) ?? null) === null)
      return () => new MissingKey(held, show(key), 'index');
    holder =
      held instanceof Map ? (held.get(show(key)) ?? null) : Array.isArray(held) ? (held[Number(key)] ?? null) : null;
  }
  return undefined;
}

const CHOOSERS = new Set(['default', 'coalesce', 'ternary']);

/** What a function's result lacks, given its arguments. A test's answer lacks nothing, nor does a value that stood in. */
export function inherited(name: string, args: Traced[], result: Value): Traced['lacks'] {
  const isReplaced = CHOOSERS.has(name) && args.some(({ value, lacks }) => value === result && !lacks);
  if (typeof result === 'boolean' || isReplaced) return undefined;
  // A list or dictionary may hold nil, to be tested or left out later.
  const isCollection = typeof result === 'object' && result !== null;
  return args.find(({ value, lacks }) => lacks && !(isCollection && value === null))?.lacks;
}
