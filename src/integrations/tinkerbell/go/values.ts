import { descend, spendText } from './budget.ts';

/** A Go value. Integers are bigints and floats are numbers; null is nil. */
export type Value = null | boolean | bigint | number | string | Value[] | Dict | Struct;
export type Dict = Map<string, Value>;

export class Struct {
  constructor(
    readonly type: string,
    readonly fields: Dict,
    /** The struct as JSON encodes it. */
    readonly data: Value,
    /** The result of the type's String method, if it has one. */
    readonly text?: string,
    readonly methods: Map<string, (argument: Value) => Value> = new Map(),
  ) {}
}

export function kindOf(value: Value): string {
  if (value === null) return 'invalid';
  if (value instanceof Struct) return 'struct';
  if (typeof value === 'object') return Array.isArray(value) ? 'slice' : 'map';
  return { boolean: 'bool', bigint: 'int', number: 'float64' }[typeof value as string] ?? 'string';
}

export function typeOf(value: Value): string {
  if (value instanceof Struct) return value.type;
  const kind = kindOf(value);
  return { invalid: '<nil>', slice: '[]interface {}', map: 'map[string]interface {}' }[kind] ?? kind;
}

export function isTrue(value: Value): boolean {
  if (Array.isArray(value)) return value.length > 0;
  return value instanceof Map ? value.size > 0 : Boolean(value) || Number.isNaN(value);
}

export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** Go visits and prints a map in the order of its keys. */
export function sortedEntries(dict: Dict): [string, Value][] {
  return [...dict].sort(([a], [b]) => compareText(a, b));
}

export function deepEqual(a: Value, b: Value, depth = 0): boolean {
  const inner = descend(depth);
  if (a instanceof Struct && b instanceof Struct) return deepEqual(a.fields, b.fields, inner);
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => deepEqual(item, b[index] ?? null, inner));
  if (a instanceof Map && b instanceof Map)
    return a.size === b.size && [...a].every(([key, item]) => b.has(key) && deepEqual(item, b.get(key) ?? null, inner));
  if (typeof a === 'string') spendText(a.length / 16);
  return a === b;
}

/** Converts parsed JSON or YAML. Go's JSON reader makes every number a float. */
export function fromData(data: unknown, numbers: 'float' | 'exact' = 'float', depth = 0): Value {
  const inner = descend(depth);
  if (Array.isArray(data)) return data.map((item) => fromData(item, numbers, inner));
  if (data instanceof Date) return data.toISOString();
  if (typeof data === 'object' && data !== null) {
    const entries = Object.entries(data).filter(([, item]) => item !== undefined);
    return new Map(entries.map(([key, item]) => [key, fromData(item, numbers, inner)]));
  }
  return numbers === 'exact' && Number.isInteger(data) ? BigInt(data as number) : ((data ?? null) as Value);
}

const INTEGER = /^([-+]?)(0x(?:_?[\da-f])+|0b(?:_?[01])+|0o?(?:_?[0-7])+|0|[1-9](?:_?\d)*)$/i;

/** An integer as Go spells it: `42`, `0x2a`, `052`, `0o52`, `0b101010` or `4_2`. */
export function parseInteger(spelling: string): bigint | undefined {
  if (spelling.length > 99) return undefined;
  const [, sign, digits] = INTEGER.exec(spelling) ?? [];
  if (!digits) return undefined;
  const value = BigInt(digits.replaceAll('_', '').replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return value === BigInt.asIntN(64, value) ? value : undefined;
}
