import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { messageOf } from '../../../../contract/schema/errors.ts';
import { toJson } from '../marshal.ts';
import { fromData, type Value } from '../values.ts';
import { type FunctionTable, fail, fn, type TemplateFunction, withMust } from './signature.ts';

const BASE32 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';

/** Regroups values of `from` bits into values of `to` bits. */
function regroup(values: Iterable<number>, from: number, to: number): number[] {
  const groups: number[] = [];
  let [buffer, bits] = [0, 0];
  for (const value of values) {
    buffer = ((buffer << from) | value) & 0xffff;
    for (bits += from; bits >= to; bits -= to) groups.push((buffer >> (bits - to)) & (2 ** to - 1));
  }
  if (bits > 0 && from > to) groups.push((buffer << (to - bits)) & (2 ** to - 1));
  return groups;
}

// On bad input Sprig returns its error message as the result, which could then be written to a disk.
function requireEncoded(text: string, pattern: RegExp, block: number, what: string): string {
  const compact = text.replace(/[\r\n]/g, '');
  return pattern.test(compact) && compact.length % block === 0 ? compact : fail(`its argument is not ${what}`);
}

function adler32(text: string): string {
  let [a, b] = [1, 0];
  for (const byte of Buffer.from(text)) {
    a = (a + byte) % 65521;
    b = (b + a) % 65521;
  }
  return String(b * 65536 + a);
}

function fromJson(text: string, otherwise: (message: string) => Value): Value {
  try {
    return fromData(JSON.parse(text));
  } catch (error) {
    if (error instanceof SyntaxError) return otherwise(messageOf(error));
    throw error;
  }
}

const hash = (algorithm: string): TemplateFunction =>
  fn('s', (text) => createHash(algorithm).update(text).digest('hex'));
const cleanPath = (path: string): string => posix.normalize(path).replace(/(?<=.)\/$/, '');

const base = fn('s', (path) => posix.basename(path) || (path ? '/' : '.'));
const dir = fn('s', (path) => cleanPath(path.slice(0, path.lastIndexOf('/') + 1)));
const clean = fn('s', cleanPath);
const ext = fn('s', (path) => /\.[^./]*$/.exec(path)?.[0] ?? '');
const isAbs = fn('s', (path) => path.startsWith('/'));

export const encodings: FunctionTable = {
  b64enc: fn('s', (text) => Buffer.from(text).toString('base64')),
  b64dec: fn('s', (text) =>
    Buffer.from(requireEncoded(text, /^[A-Za-z\d+/]*={0,2}$/, 4, 'base64'), 'base64').toString(),
  ),
  b32enc: fn('s', (text) => {
    const digits = regroup(Buffer.from(text), 8, 5).map((digit) => BASE32[digit]);
    return digits.join('') + '='.repeat(-digits.length & 7);
  }),
  b32dec: fn('s', (text) => {
    const letters = requireEncoded(text, /^[A-Z2-7]*={0,6}$/, 8, 'base32').replaceAll('=', '');
    const digits = [...letters].map((letter) => BASE32.indexOf(letter));
    return Buffer.from(regroup(digits, 5, 8)).toString();
  }),
  sha1sum: hash('sha1'),
  sha256sum: hash('sha256'),
  sha512sum: hash('sha512'),
  adler32sum: fn('s', adler32),
  fromJson: fn('s', (text) => fromJson(text, () => null)),
  mustFromJson: fn('s', (text) => fromJson(text, fail)),
  ...withMust({
    toJson: fn('a', (value) => toJson(value, '', true)),
    toPrettyJson: fn('a', (value) => toJson(value, '  ', true)),
    toRawJson: fn('a', (value) => toJson(value, '', false)),
  }),
  ...{ base, dir, clean, ext, isAbs },
  ...{ osBase: base, osDir: dir, osClean: clean, osExt: ext, osIsAbs: isAbs },
};
