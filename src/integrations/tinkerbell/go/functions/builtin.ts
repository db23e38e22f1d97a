import { hexOf, noteErrorText, show, sprint, sprintf } from '../fmt.ts';
import { deepEqual, isTrue, kindOf, Struct, typeOf, type Value } from '../values.ts';
import { type FunctionTable, fail, fn } from './signature.ts';

function mismatch(a: Value, b: Value): never {
  return fail(`a value of type ${typeOf(a)} cannot be compared with one of type ${typeOf(b)}`);
}

function equals(a: Value, b: Value): boolean {
  if (a === null || b === null) return a === b;
  if (kindOf(a) !== kindOf(b) || Array.isArray(a) || a instanceof Map) mismatch(a, b);
  return a instanceof Struct ? deepEqual(a, b) : a === b;
}

function less(a: Value, b: Value): boolean {
  if (typeof a !== typeof b || typeof a === 'object' || typeof a === 'boolean') mismatch(a, b);
  return a < (b as typeof a);
}

function itemOf(holder: Value, key: Value): Value {
  if (holder instanceof Map && typeof key === 'string') return holder.get(key) ?? null;
  if (typeof key !== 'bigint' || (typeof holder !== 'string' && !Array.isArray(holder)))
    fail(`a value of type ${typeOf(holder)} has no item ${show(key)}`);
  const items = typeof holder === 'string' ? Buffer.from(show(holder)) : holder;
  const item = items[Number(key)];
  if (item === undefined) fail(`there is no item ${key}: the list has ${items.length}`);
  return typeof holder === 'string' ? BigInt(item as number) : item;
}

function length(value: Value): number {
  if (typeof value === 'string') return Buffer.byteLength(show(value));
  if (value instanceof Map) return value.size;
  return Array.isArray(value) ? value.length : fail(`a value of type ${typeOf(value)} has no length`);
}

const printed = (values: Value[]): string => sprint(values.map((value) => value ?? noteErrorText('<no value>')));
const HTML: Record<string, string> = {
  '"': '&#34;',
  "'": '&#39;',
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '\0': '\ufffd',
};
/** The functions of text/template itself. The executor evaluates `and` and `or`, which stop early. */
export const builtins: FunctionTable = {
  and: fn('aa*', (...values) => values.find((value) => !isTrue(value)) ?? null),
  or: fn('aa*', (...values) => values.find(isTrue) ?? null),
  not: fn('a', (value) => !isTrue(value)),
  eq: fn('aaa*', (first, ...others) => others.some((other) => equals(first, other))),
  ne: fn('aa', (a, b) => !equals(a, b)),
  lt: fn('aa', less),
  le: fn('aa', (a, b) => less(a, b) || equals(a, b)),
  gt: fn('aa', (a, b) => !less(a, b) && !equals(a, b)),
  ge: fn('aa', (a, b) => !less(a, b)),
  index: fn('aa*', (holder, ...keys) => keys.reduce(itemOf, holder ?? fail('its first argument is not set'))),
  len: fn('a', (value) => BigInt(length(value))),
  call: fn('aa*', (value) => fail(`a value of type ${typeOf(value)} is not a function`)),
  print: fn('a*', (...values) => sprint(values)),
  println: fn('a*', (...values) => `${values.map(show).join(' ')}\n`),
  printf: fn('sa*', (layout, ...values) => sprintf(layout, values)),
  html: fn('a*', (...values) => printed(values).replace(/["'&<>\0]/g, (character) => HTML[character] ?? '')),
  js: fn('a*', (...values) =>
    printed(values)
      .replace(/[\\'"]/g, '\\$&')
      .replace(/[<>&=]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => `\\u${hexOf(character, 4).toUpperCase()}`),
  ),
  urlquery: fn('a*', (...values) =>
    Buffer.from(printed(values))
      .toString('latin1')
      .replace(/[^\w.~-]/g, (byte) => (byte === ' ' ? '+' : `%${hexOf(byte, 2).toUpperCase()}`)),
  ),
};
