import { mapValues } from './collections.ts';
import { isMapping } from './validate.ts';

// Ingot reads an unquoted `no`, `0644` or `1.10` as text, and cloud-init, which reads YAML 1.1, as a boolean or a
// number. So a value that may reach cloud-init keeps both its spelling and the fact that it had no quotes.

export interface Plain {
  $plain: string;
}

const BOOLEAN = /^(?:(yes|Yes|YES|on|On|ON)|no|No|NO|off|Off|OFF)$/;
const INTEGER = /^[-+]?(0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$/;
const FLOAT = /^([-+]?\d[\d_]*|(?=\.\d))\.[\d_]*([eE][-+]\d+)?$/;
const OTHER = /^([-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;
const TIME = /^\d{4}-(\d\d-\d\d|\d\d?-\d\d?([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?)$/;
// YAML 1.1 reads some MACs as numbers in base 60, which cloud-init then cannot use.
const MAC = /^\d\d(:\d\d){5}$/;

/** Whether YAML 1.1 reads this, unquoted, as something other than text, and Ingot does not. */
export function isTyped(spelling: string): boolean {
  if (/^-?[\d.]+$/.test(spelling) && String(Number(spelling)) === spelling) return false;
  return [BOOLEAN, INTEGER, FLOAT, OTHER, TIME].some((form) => form.test(spelling)) && !MAC.test(spelling);
}

/** The spelling is checked, because it is written into YAML as it is. */
export function isPlain(value: unknown): value is Plain {
  return (
    isMapping(value) && typeof value.$plain === 'string' && Object.keys(value).length === 1 && isTyped(value.$plain)
  );
}

function mapPlain(value: unknown, replace: (plain: Plain) => unknown): unknown {
  if (isPlain(value)) return replace(value);
  if (Array.isArray(value)) return value.map((item) => mapPlain(item, replace));
  return isMapping(value) ? mapValues(value, (item) => mapPlain(item, replace)) : value;
}

function booleanOf({ $plain }: Plain): boolean | undefined {
  const match = BOOLEAN.exec($plain);
  return match ? match[1] !== undefined : undefined;
}

function numberOf({ $plain }: Plain): number | undefined {
  if (!INTEGER.test($plain) && !FLOAT.test($plain)) return undefined;
  const digits = $plain.replace(/^[-+]|_/g, '').replace(/^0(?=\d+$)/, '0o');
  const size = digits.split(':').reduce((sum, part) => sum * 60 + Number(part), 0);
  return size <= Number.MAX_SAFE_INTEGER ? size * ($plain.startsWith('-') ? -1 : 1) : undefined;
}

/** A copy as Ingot itself reads it, with each such scalar as text. */
export function asWritten<T>(value: T): T {
  return mapPlain(value, ({ $plain }) => $plain) as T;
}

/** A copy with `yes`, `no`, `on` and `off` as the booleans that every reader knows. */
export function withBooleans(value: unknown): unknown {
  return mapPlain(value, (plain) => booleanOf(plain) ?? plain);
}

/** A copy as YAML 1.1 reads it, as far as JSON can hold that. */
export function asJson(value: unknown): unknown {
  return mapPlain(value, (plain) => booleanOf(plain) ?? numberOf(plain) ?? plain.$plain);
}
