import { descend } from '../budget.ts';
import { show } from '../fmt.ts';
import { type Dict, deepEqual, isTrue, kindOf, sortedEntries, typeOf, type Value } from '../values.ts';
import { type FunctionTable, fail, fn, withMust } from './signature.ts';
import { cut } from './strings.ts';

const has = (wanted: Value, items: Value[]): boolean => items.some((item) => deepEqual(item, wanted));

function slice(whole: Value, start = 0, end?: number): Value {
  if (typeof whole === 'string') return cut(whole, start, end);
  if (!Array.isArray(whole)) fail(`a value of type ${typeOf(whole)} cannot be sliced`);
  if (whole.length === 0) return null;
  if (start < 0 || start > (end ?? whole.length) || (end ?? 0) > whole.length) fail('the range is outside the list');
  return whole.slice(start, end);
}

function merge(target: Dict, source: Dict, overwrites: boolean, depth = 0): Dict {
  for (const [key, value] of source) {
    const inner = descend(depth);
    const existing = target.get(key) ?? null;
    if (existing instanceof Map && value instanceof Map) merge(existing, value, overwrites, inner);
    else if (overwrites || (value !== null && !isTrue(existing))) target.set(key, value);
  }
  return target;
}

function copy(value: Value, depth = 0): Value {
  const inner = descend(depth);
  if (Array.isArray(value)) return value.map((item) => copy(item, inner));
  return value instanceof Map ? new Map([...value].map(([key, item]) => [key, copy(item, inner)])) : value;
}

function dig(...args: Value[]): Value {
  const [fallback = null, root = null] = args.splice(-2);
  let value = root;
  for (const key of args) {
    if (!(value instanceof Map) || typeof key !== 'string')
      fail(`a value of type ${typeOf(value)} has no key ${show(key)}`);
    if (!value.has(key)) return fallback;
    value = value.get(key) ?? null;
  }
  return value;
}

const list = fn('a*', (...items) => items);
const append = fn('la', (items, item) => [...items, item]);

/** Sprig's lists, dictionaries and defaults. Keys are sorted where Go gives them in random order. */
export const collections: FunctionTable = {
  list,
  tuple: list,
  concat: fn('l*', (...lists) => ([] as Value[]).concat(...lists)),
  ...withMust({
    append,
    push: append,
    prepend: fn('la', (items, item) => [item, ...items]),
    first: fn('l', (items) => items[0] ?? null),
    last: fn('l', (items) => items.at(-1) ?? null),
    rest: fn('l', (items) => items.slice(1)),
    initial: fn('l', (items) => items.slice(0, -1)),
    reverse: fn('l', (items) => items.toReversed()),
    uniq: fn('l', (items) => items.filter((item, at) => items.findIndex((other) => deepEqual(item, other)) === at)),
    without: fn('la*', (items, ...unwanted) => items.filter((item) => !has(item, unwanted))),
    has: fn('aa', (item, items) =>
      has(item, Array.isArray(items) ? items : items === null ? [] : fail('it needs a list')),
    ),
    compact: fn('l', (items) => items.filter(isTrue)),
    slice: fn('ai*', slice),
    chunk: fn('il', (size, items) => {
      if (size < 1) fail('the size must be at least 1');
      return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
    }),
    merge: fn('dd*', (target, ...sources) => sources.reduce((all, source) => merge(all, source, false), target)),
    mergeOverwrite: fn('dd*', (target, ...sources) =>
      sources.reduce((all, source) => merge(all, source, true), target),
    ),
    deepCopy: fn('a', copy),
  }),
  dict: fn('a*', (...args) => {
    const dict: Dict = new Map();
    for (let at = 0; at < args.length; at += 2)
      dict.set(show(args[at] ?? null), at + 1 < args.length ? (args[at + 1] ?? null) : '');
    return dict;
  }),
  get: fn('ds', (dict, key) => (dict.has(key) ? (dict.get(key) ?? null) : '')),
  set: fn('dsa', (dict, key, value) => dict.set(key, value)),
  unset: fn('ds', (dict, key) => {
    dict.delete(key);
    return dict;
  }),
  hasKey: fn('ds', (dict, key) => dict.has(key)),
  pluck: fn('sd*', (key, ...dicts) => dicts.filter((dict) => dict.has(key)).map((dict) => dict.get(key) ?? null)),
  keys: fn('d*', (...dicts) => dicts.flatMap((dict) => sortedEntries(dict).map(([key]) => key))),
  values: fn('d', (dict) => sortedEntries(dict).map(([, value]) => value)),
  pick: fn('ds*', (dict, ...keys) => new Map([...dict].filter(([key]) => keys.includes(key)))),
  omit: fn('ds*', (dict, ...keys) => new Map([...dict].filter(([key]) => !keys.includes(key)))),
  dig: fn('aaaa*', dig),

  default: fn('aa*', (fallback, given = null) => (isTrue(given) ? given : fallback)),
  empty: fn('a', (value) => !isTrue(value)),
  coalesce: fn('a*', (...values) => values.find(isTrue) ?? null),
  all: fn('a*', (...values) => values.every(isTrue)),
  any: fn('a*', (...values) => values.some(isTrue)),
  ternary: fn('aab', (yes, no, test) => (test ? yes : no)),
  fail: fn('s', fail),
  typeOf: fn('a', typeOf),
  typeIs: fn('sa', (type, value) => type === typeOf(value)),
  typeIsLike: fn('sa', (type, value) => [type, `*${type}`].includes(typeOf(value))),
  kindOf: fn('a', kindOf),
  kindIs: fn('sa', (kind, value) => kind === kindOf(value)),
  deepEqual: fn('aa', deepEqual),
};
