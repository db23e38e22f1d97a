import { descend, spendText } from './budget.ts';
import { Struct, sortedEntries, typeOf, type Value } from './values.ts';

// The parts of Go's package fmt that a template can use.

interface Directive {
  verb: string;
  flags: string;
  width: number;
  precision?: number;
}

// Rendering is synchronous, so all renderings can share one variable.
let errorText: string | undefined;

/** Notes the text, such as `%!s(<nil>)`, that fmt prints for a value that is nil, missing or of the wrong type. */
export function noteErrorText(text: string): string {
  errorText ??= text;
  return text;
}

/** Runs `work`, and also returns the first error text that it printed. */
export function withErrorText<T>(work: () => T): { value: T; errorText?: string } {
  errorText = undefined;
  return { value: work(), errorText };
}

/** The control characters that have a short escape, by its letter. */
export const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

export const hexOf = (character: string, digits: number): string =>
  (character.codePointAt(0) ?? 0).toString(16).padStart(digits, '0');

/** strconv.Quote. */
export function quote(text: string, mark = '"'): string {
  const escaped = text.replace(/["'\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    if (character === '\\' || character === mark) return `\\${character}`;
    if (character === '"' || character === "'") return character;
    const point = character.codePointAt(0) ?? 0;
    const [letter, digits] = point < 0x80 ? ['x', 2] : point < 0x10000 ? ['u', 4] : ['U', 8];
    const short = Object.keys(ESCAPES).find((key) => ESCAPES[key] === character);
    return `\\${short ?? letter + hexOf(character, digits)}`;
  });
  return mark + escaped + mark;
}

const twoDigitExponent = (text: string): string => text.replace(/e([-+])(\d)$/, 'e$10$2');

/** JavaScript rounds an exact half up, and Go to the even digit. */
function formatFixed(value: number, digits: number): string {
  if (value >= 1e21) return `${BigInt(value)}${digits > 0 ? `.${'0'.repeat(digits)}` : ''}`;
  const [, kept] = new RegExp(`^(\\d+\\.\\d{${digits}})50*$`).exec(value.toFixed(100)) ?? [];
  return kept && /[02468]\.?$/.test(kept) ? kept.replace(/\.$/, '') : value.toFixed(digits);
}

function formatFloat(value: number, verb: string, precision: number | undefined): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : 'Inf';
  const digits = Math.min(precision ?? 6, 99);
  if (verb === 'f') return formatFixed(value, digits);
  if (verb === 'e') return twoDigitExponent(value.toExponential(digits));
  const rounded = precision === undefined ? value : Number(value.toPrecision(digits || 1));
  const exponent = Number(rounded.toExponential().split('e')[1]);
  return exponent < -4 || exponent >= (digits || 1) ? twoDigitExponent(rounded.toExponential()) : String(rounded);
}

function pad(text: string, { flags, width }: Directive, sign = ''): string {
  const missing = Math.max(0, width === 0 ? 0 : width - [...text].length - sign.length);
  if (flags.includes('-')) return sign + text + ' '.repeat(missing);
  return flags.includes('0') ? sign + '0'.repeat(missing) + text : ' '.repeat(missing) + sign + text;
}

function formatNumber(value: bigint | number, directive: Directive): string | undefined {
  const { verb, flags, precision } = directive;
  const plus = flags.includes('+') && verb !== 'v' ? '+' : flags.includes(' ') ? ' ' : '';
  const sign = value < 0 || Object.is(value, -0) ? '-' : value === Number.POSITIVE_INFINITY ? '+' : plus;
  const cased = (text: string): string => (/[EGX]/.test(verb) ? text.toUpperCase() : text);
  if (typeof value === 'number')
    return /[veEfFgG]/.test(verb)
      ? pad(cased(formatFloat(Math.abs(value), verb.toLowerCase(), precision)), directive, sign)
      : undefined;
  const character = value >= 0 && value <= 0x10ffff ? String.fromCodePoint(Number(value)) : '\ufffd';
  if (verb === 'c' || verb === 'q') return pad(verb === 'c' ? character : quote(character, "'"), directive);
  if (verb === 'U') return pad(`U+${value.toString(16).toUpperCase().padStart(4, '0')}`, directive);
  const radix = { v: 10, d: 10, b: 2, o: 8, O: 8, x: 16, X: 16 }[verb];
  if (!radix) return undefined;
  const prefix = verb === 'O' ? '0o' : flags.includes('#') ? ({ b: '0b', o: '0', x: '0x', X: '0X' }[verb] ?? '') : '';
  const zeros = precision ?? (flags.includes('0') && !flags.includes('-') ? directive.width - sign.length : 0);
  const digits = (value < 0 ? -value : value).toString(radix).padStart(zeros, '0');
  return pad(prefix + cased(digits), { ...directive, flags: flags.replaceAll('0', '') }, sign);
}

function formatText(value: string, directive: Directive): string | undefined {
  const { verb, flags, precision } = directive;
  spendText(value.length);
  const cut = precision === undefined ? value : [...value].slice(0, precision).join('');
  if (verb === 'q' || (verb === 'v' && flags.includes('#'))) return pad(quote(cut), directive);
  if (verb === 's' || verb === 'v') return pad(cut, directive);
  if (verb !== 'x' && verb !== 'X') return undefined;
  const hex = Buffer.from(cut).toString('hex');
  return pad(verb === 'X' ? hex.toUpperCase() : hex, directive);
}

function format(value: Value, directive: Directive, depth = 0): string {
  const { verb, flags, width, precision = 0 } = directive;
  const inner = descend(depth);
  spendText(width + precision);
  const each = (item: Value): string => format(item, directive, inner);
  if (verb === 'T') return pad(typeOf(value), directive);
  if (value === null) return noteErrorText(verb === 'v' || depth > 0 ? pad('<nil>', directive) : `%!${verb}(<nil>)`);
  if (Array.isArray(value)) return `[${value.map(each).join(' ')}]`;
  const entry = (pair: Value[]): string => pair.map(each).join(':');
  if (value instanceof Map) return `map[${sortedEntries(value).map(entry).join(' ')}]`;
  if (value instanceof Struct) {
    if (value.text !== undefined) return each(value.text);
    return `{${[...value.fields].map(([name, item]) => (flags.includes('+') ? `${name}:` : '') + each(item)).join(' ')}}`;
  }
  let result: string | undefined;
  if (typeof value === 'string') result = formatText(value, directive);
  else if (typeof value !== 'boolean') result = formatNumber(value, directive);
  else if (verb === 'v' || verb === 't') result = pad(String(value), directive);
  return result ?? `${noteErrorText(`%!${verb}(${typeOf(value)}=`)}${format(value, { ...directive, verb: 'v' })})`;
}

/** The value as `%v` prints it. */
export function show(value: Value): string {
  return format(value, { verb: 'v', flags: '', width: 0 });
}

/** A space goes between two values if neither is a string. */
export function sprint(values: Value[]): string {
  const isSpaced = (index: number): boolean =>
    index > 0 && typeof values[index] !== 'string' && typeof values[index - 1] !== 'string';
  return values.map((value, index) => (isSpaced(index) ? ' ' : '') + show(value)).join('');
}

export function sprintf(layout: string, values: Value[]): string {
  let next = 0;
  let reordered = false;
  const size = (spelling: string): number => {
    const given = spelling === '*' ? values[next++] : spelling;
    return typeof given === 'object' ? 0 : Number(given) || 0;
  };
  const result = layout.replace(
    /%([-+# 0]*)(\*|\d*)(?:\.(\*|\d*))?(?:\[(\d+)\])?(.?)/gsu,
    (_, flags: string, width: string, precision: string | undefined, index: string | undefined, verb: string) => {
      if (verb === '%' || verb === '') return verb || noteErrorText('%!(NOVERB)');
      const wide = size(width);
      const directive = {
        verb,
        flags: wide < 0 ? `${flags}-` : flags,
        width: Math.abs(wide),
        precision: precision === undefined ? undefined : Math.max(0, size(precision)),
      };
      if (index) [next, reordered] = [Number(index) - 1, true];
      const value = values[next++];
      return value === undefined
        ? noteErrorText(`%!${verb}(${index ? 'BADINDEX' : 'MISSING'})`)
        : format(value, directive);
    },
  );
  const extra = values.slice(next).map((value) => (value === null ? '<nil>' : `${typeOf(value)}=${show(value)}`));
  return reordered || extra.length === 0 ? result : `${result}${noteErrorText('%!(EXTRA')} ${extra.join(', ')})`;
}
