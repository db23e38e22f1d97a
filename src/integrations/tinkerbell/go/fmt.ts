import { descend, spendText } from './budget.ts';
import { Struct, sortedEntries, typeOf, type Value } from './values.ts';

// Go's package fmt, as far as a template can reach it.

interface Directive {
  verb: string;
  flags: string;
  width: number;
  precision?: number;
}

let complaint: string | undefined;

/** Marks what fmt prints in place of a value that is nil, missing or of the wrong type. */
export function complain(text: string): string {
  complaint ??= text;
  return text;
}

/** A rendering never yields, so one variable serves them all. */
export function withComplaint<T>(work: () => T): { value: T; complaint?: string } {
  complaint = undefined;
  return { value: work(), complaint };
}

const SHORT_ESCAPES: Record<string, string> = {
  '\x07': 'a',
  '\b': 'b',
  '\f': 'f',
  '\n': 'n',
  '\r': 'r',
  '\t': 't',
  '\v': 'v',
};

/** strconv.Quote. */
export function quote(text: string, mark = '"'): string {
  const escaped = text.replace(/["'\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    if (character === '\\' || character === mark) return `\\${character}`;
    if (character === '"' || character === "'") return character;
    const point = character.codePointAt(0) ?? 0;
    const [letter, digits] = point < 0x80 ? ['x', 2] : point < 0x10000 ? ['u', 4] : ['U', 8];
    return `\\${SHORT_ESCAPES[character] ?? letter + point.toString(16).padStart(digits, '0')}`;
  });
  return mark + escaped + mark;
}

const twoDigitExponent = (text: string): string => text.replace(/e([-+])(\d)$/, 'e$10$2');

/** JavaScript rounds an exact half up, and Go to the even digit. */
function fixed(value: number, digits: number): string {
  if (value >= 1e21) return `${BigInt(value)}${digits > 0 ? `.${'0'.repeat(digits)}` : ''}`;
  const [, kept] = new RegExp(`^(\\d+\\.\\d{${digits}})50*$`).exec(value.toFixed(100)) ?? [];
  return kept && /[02468]\.?$/.test(kept) ? kept.replace(/\.$/, '') : value.toFixed(digits);
}

function float(value: number, verb: string, precision: number | undefined): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : 'Inf';
  const digits = Math.min(precision ?? 6, 99);
  if (verb === 'f') return fixed(value, digits);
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

function number(value: bigint | number, directive: Directive): string | undefined {
  const { verb, flags, precision } = directive;
  const plus = flags.includes('+') && verb !== 'v' ? '+' : flags.includes(' ') ? ' ' : '';
  const sign = value < 0 || Object.is(value, -0) ? '-' : value === Number.POSITIVE_INFINITY ? '+' : plus;
  const cased = (text: string): string => (/[EGX]/.test(verb) ? text.toUpperCase() : text);
  if (typeof value === 'number')
    return /[veEfFgG]/.test(verb)
      ? pad(cased(float(Math.abs(value), verb.toLowerCase(), precision)), directive, sign)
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

function text(value: string, directive: Directive): string | undefined {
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
  if (value === null) return complain(verb === 'v' || depth > 0 ? pad('<nil>', directive) : `%!${verb}(<nil>)`);
  if (Array.isArray(value)) return `[${value.map(each).join(' ')}]`;
  if (value instanceof Map)
    return `map[${sortedEntries(value)
      .map((pair) => pair.map(each).join(':'))
      .join(' ')}]`;
  if (value instanceof Struct) {
    if (value.text !== undefined) return each(value.text);
    return `{${[...value.fields].map(([name, item]) => (flags.includes('+') ? `${name}:` : '') + each(item)).join(' ')}}`;
  }
  let result: string | undefined;
  if (typeof value === 'string') result = text(value, directive);
  else if (typeof value !== 'boolean') result = number(value, directive);
  else if (verb === 'v' || verb === 't') result = pad(String(value), directive);
  return result ?? `${complain(`%!${verb}(${typeOf(value)}=`)}${format(value, { ...directive, verb: 'v' })})`;
}

/** As `%v` prints it. */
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
      if (verb === '%' || verb === '') return verb || complain('%!(NOVERB)');
      const wide = size(width);
      const directive = {
        verb,
        flags: wide < 0 ? `${flags}-` : flags,
        width: Math.abs(wide),
        precision: precision === undefined ? undefined : Math.max(0, size(precision)),
      };
      if (index) [next, reordered] = [Number(index) - 1, true];
      const value = values[next++];
      return value === undefined ? complain(`%!${verb}(${index ? 'BADINDEX' : 'MISSING'})`) : format(value, directive);
    },
  );
  const extra = values.slice(next).map((value) => (value === null ? '<nil>' : `${typeOf(value)}=${show(value)}`));
  return reordered || extra.length === 0 ? result : `${result}${complain('%!(EXTRA')} ${extra.join(', ')})`;
}
