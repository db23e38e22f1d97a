import { spend } from '../budget.ts';
import { show } from '../fmt.ts';
import { parseInteger, type Value } from '../values.ts';
import { type FunctionTable, fail, fn, type TemplateFunction } from './signature.ts';

const int64 = (value: bigint): bigint => BigInt.asIntN(64, value);

/** A value that is not a number counts as 0, as in Sprig. */
function integer(value: Value): bigint {
  if (typeof value === 'string') return parseInteger(value.replace(/\.0+$/, '')) ?? 0n;
  if (typeof value === 'number') return Number.isFinite(value) ? int64(BigInt(Math.trunc(value))) : 0n;
  return typeof value === 'object' ? 0n : BigInt(value);
}

function float(value: Value): number {
  return typeof value === 'object' || (typeof value === 'string' && /^\s|^0[xob]|\s$/.test(value))
    ? 0
    : Number(value) || 0;
}

const integers = (signature: 'aa' | 'aa*', step: (a: bigint, b: bigint) => bigint): TemplateFunction =>
  fn(signature, (...values) => values.map(integer).reduce((a, b) => int64(step(a, b))));

// Sprig computes these in decimal, so that 0.1 + 0.2 is 0.3.
const floats = (step: (a: number, b: number) => number, digits = 15): TemplateFunction =>
  fn('aa*', (...values) => values.map(float).reduce((a, b) => Number(step(a, b).toPrecision(digits))));

const divisor = <T>(value: T): T => value || fail('division by zero');

function steps(start: number, stop: number, step: number): bigint[] {
  const length = step === 0 ? 0 : Math.max(0, Math.ceil((stop - start) / step));
  spend(length);
  return Array.from({ length }, (_, index) => BigInt(start + index * step));
}

function seq(...bounds: number[]): string {
  const end = bounds.at(-1);
  if (end === undefined || bounds.length > 3) return '';
  const [start = 1, step] = bounds.slice(0, -1);
  const direction = end < start ? -1 : 1;
  return steps(start, end + direction, step ?? direction).join(' ');
}

const max = integers('aa*', (a, b) => (a - b > 0n ? a : b));

export const numbers: FunctionTable = {
  int: fn('a', integer),
  int64: fn('a', integer),
  float64: fn('a', float),
  atoi: fn('s', (text) => (/^[-+]?\d{1,18}$/.test(text) ? BigInt(text) : 0n)),
  toDecimal: fn('a', (value) => (/^[0-7]{1,21}$/.test(show(value)) ? BigInt(`0o${show(value)}`) : 0n)),
  add: fn('a*', (...values) => int64(values.map(integer).reduce((a, b) => a + b, 0n))),
  add1: fn('a', (value) => int64(integer(value) + 1n)),
  sub: integers('aa', (a, b) => a - b),
  mul: integers('aa*', (a, b) => a * b),
  div: integers('aa', (a, b) => a / divisor(b)),
  mod: integers('aa', (a, b) => a % divisor(b)),
  max,
  biggest: max,
  min: integers('aa*', (a, b) => (a - b < 0n ? a : b)),
  addf: floats((a, b) => a + b),
  add1f: fn('a', (value) => float(value) + 1),
  subf: floats((a, b) => a - b),
  mulf: floats((a, b) => a * b),
  divf: floats((a, b) => a / divisor(b), 16),
  maxf: floats(Math.max, 17),
  minf: floats(Math.min, 17),
  floor: fn('a', (value) => Math.floor(float(value))),
  ceil: fn('a', (value) => Math.ceil(float(value))),
  round: fn('aia*', (value, places, threshold = 0.5) => {
    const scaled = float(value) * 10 ** places;
    return (scaled % 1 >= float(threshold) ? Math.ceil(scaled) : Math.floor(scaled)) / 10 ** places;
  }),
  until: fn('i', (count) => steps(0, count, count < 0 ? -1 : 1)),
  untilStep: fn('iii', steps),
  seq: fn('i*', seq),
};
