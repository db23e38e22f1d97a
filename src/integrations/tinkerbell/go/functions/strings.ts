import { spend, spendText } from '../budget.ts';
import { quote, show } from '../fmt.ts';
import { compareText, type Dict, type Value } from '../values.ts';
import { type FunctionTable, fail, fn, type TemplateFunction } from './signature.ts';

/** Go counts and cuts text in bytes. */
export function cut(text: string, start: number, end?: number): string {
  const bytes = Buffer.from(text);
  if (start < 0 || start > (end ?? bytes.length) || (end ?? 0) > bytes.length) fail('the range is outside the text');
  return bytes.toString('utf8', start, end);
}

function repeat(count: number, text: string): string {
  if (count < 0) fail('the count is negative');
  spendText(count * Math.max(1, text.length));
  return text.repeat(count);
}

const split = (separator: string, text: string): string[] => (separator ? text.split(separator) : [...text]);

function join(separator: string, parts: string[]): string {
  spendText(parts.length * separator.length);
  return parts.join(separator);
}

function indent(spaces: number, text: string): string {
  const margin = repeat(spaces, ' ');
  return margin + join(`\n${margin}`, text.split('\n'));
}

function texts(value: Value): string[] {
  return (Array.isArray(value) ? value : [value]).filter((item) => item !== null).map(show);
}

const joinEach = (wrap: (text: string) => string): TemplateFunction =>
  fn('a*', (...values) => texts(values).map(wrap).join(' '));

const numbered = (parts: string[]): Dict => new Map(parts.map((part, index) => [`_${index}`, part]));

function trimAll(set: string, text: string): string {
  const unwanted = new Set(set);
  const characters = [...text];
  const isKept = (character: string): boolean => !unwanted.has(character);
  return characters.slice(characters.findIndex(isKept), characters.findLastIndex(isKept) + 1).join('');
}

function abbreviate(text: string, from: number, width: number): string {
  if (text.length <= width) return text;
  const offset = Math.min(from, text.length - (width - 3));
  if (offset <= 4) return `${text.slice(0, width - 3)}...`;
  return `...${offset + width - 3 < text.length ? abbreviate(text.slice(offset), 0, width - 3) : text.slice(3 - width)}`;
}

function wrap(width: number, newline: string, text: string, breaksWords: boolean): string {
  const max = Math.max(1, width);
  const lines: string[] = [];
  let at = 0;
  while (text.length - at > max) {
    spend(1);
    if (text[at] === ' ') {
      at++;
      continue;
    }
    const within = text.slice(at, at + max + 1).lastIndexOf(' ');
    const space = within >= 0 ? at + within : breaksWords ? undefined : text.indexOf(' ', at + max);
    if (space === -1) break;
    lines.push(text.slice(at, space ?? at + max));
    at = space === undefined ? at + max : space + 1;
  }
  return join(newline || '\n', [...lines, text.slice(at)]);
}

function lowerWords(text: string, connector: string): string {
  return text
    .replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})|(?<=\d)(?=\p{Lu})|(?<=\p{L})(?=\d+\p{Ll})/gu, connector)
    .replace(/[-_\s]/g, connector)
    .toLowerCase();
}

const upper = (text: string): string => text.replace(/[^ß]+/g, (part) => part.toUpperCase());

export const strings: FunctionTable = {
  trim: fn('s', (text) => text.trim()),
  trimAll: fn('ss', trimAll),
  trimall: fn('ss', trimAll),
  trimPrefix: fn('ss', (prefix, text) => (text.startsWith(prefix) ? text.slice(prefix.length) : text)),
  trimSuffix: fn('ss', (suffix, text) => (text.endsWith(suffix) ? text.slice(0, text.length - suffix.length) : text)),
  upper: fn('s', upper),
  lower: fn('s', (text) => text.toLowerCase()),
  title: fn('s', (text) => text.replace(/(?<![\p{L}\p{N}_])\p{L}/gu, upper)),
  untitle: fn('s', (text) => text.replace(/(?<!\S)\S/gu, (letter) => letter.toLowerCase())),
  swapcase: fn('s', (text) => text.replace(/\p{L}/gu, (c) => (c === upper(c) ? c.toLowerCase() : upper(c)))),
  snakecase: fn('s', (text) => lowerWords(text, '_')),
  kebabcase: fn('s', (text) => lowerWords(text, '-')),
  camelcase: fn('s', (text) =>
    text
      .replace(
        /(?<![^-_\s])([^-_\s])([^-_\s]*)/gu,
        (_, first: string, rest: string) => upper(first) + (rest === upper(rest) ? rest.toLowerCase() : rest),
      )
      .replace(/(?<=[^-_\s])([-_\s]*)[-_\s](?=[^-_\s])/g, '$1'),
  ),
  repeat: fn('is', repeat),
  substr: fn('iis', (start, end, text) =>
    start < 0 ? cut(text, 0, end) : cut(text, start, end < 0 || end > Buffer.byteLength(text) ? undefined : end),
  ),
  trunc: fn('is', (count, text) => {
    const length = Buffer.byteLength(text);
    return count < 0 ? cut(text, Math.max(0, length + count)) : cut(text, 0, Math.min(count, length));
  }),
  nospace: fn('s', (text) => text.replace(/\s/g, '')),
  abbrev: fn('is', (width, text) => (width < 4 ? text : abbreviate(text, 0, width))),
  abbrevboth: fn('iis', (from, width, text) => (width < (from > 0 ? 7 : 4) ? text : abbreviate(text, from, width))),
  initials: fn('s', (text) => text.match(/(?<!\S)\S/gu)?.join('') ?? ''),
  wrap: fn('is', (width, text) => wrap(width, '\n', text, false)),
  wrapWith: fn('iss', (width, newline, text) => wrap(width, newline, text, true)),
  contains: fn('ss', (part, text) => text.includes(part)),
  hasPrefix: fn('ss', (part, text) => text.startsWith(part)),
  hasSuffix: fn('ss', (part, text) => text.endsWith(part)),
  quote: joinEach((text) => quote(text)),
  squote: joinEach((text) => `'${text}'`),
  cat: joinEach((text) => text),
  indent: fn('is', indent),
  nindent: fn('is', (spaces, text) => `\n${indent(spaces, text)}`),
  replace: fn('sss', (old, replacement, text) => join(replacement, old ? text.split(old) : ['', ...text, ''])),
  plural: fn('ssi', (one, many, count) => (count === 1 ? one : many)),
  toString: fn('a', show),
  toStrings: fn('a', texts),
  join: fn('sa', (separator, value) => join(separator, texts(value))),
  sortAlpha: fn('a', (value) => texts(value).sort(compareText)),
  splitList: fn('ss', split),
  split: fn('ss', (separator, text) => numbered(split(separator, text))),
  splitn: fn('sis', (separator, max, text) => {
    const parts = max === 0 ? [] : split(separator, text);
    const isCut = max > 0 && parts.length > max;
    return numbered(isCut ? [...parts.slice(0, max - 1), parts.slice(max - 1).join(separator)] : parts);
  }),
};
