import { z } from 'zod';

// Files and command lines carry most values as text, so every scalar here also accepts its text form.

/**
 * Text, which YAML may have read as a number or a boolean. Our reader does that only if `String` gives the text back.
 */
export function text<S extends z.ZodType>(schema: S): z.ZodType<z.output<S>, unknown> {
  return z.preprocess(
    (value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value),
    schema,
  );
}

export const anyText = text(z.string());
export const someText = text(z.string().min(1, 'must not be empty'));

export function integer(min: number, max: number): z.ZodType<number, unknown> {
  const range = `must be a whole number from ${min} to ${max}`;
  return z.preprocess(
    (value) => (typeof value === 'string' && /^[-+]?\d+(\.0+)?$/.test(value.trim()) ? Number(value) : value),
    z.int(range).min(min, range).max(max, range),
  );
}

export const flag: z.ZodType<boolean, unknown> = z.preprocess((value) => {
  if (typeof value !== 'string') return value;
  if (/^(true|yes|on)$/i.test(value)) return true;
  return /^(false|no|off)$/i.test(value) ? false : value;
}, z.boolean('must be true or false'));

const MILLISECONDS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const TEN_YEARS = 3650 * MILLISECONDS.d;

/** Milliseconds in `90s`, `1h30m` or `45` (seconds); undefined for anything else. */
export function parseDuration(written: string): number | undefined {
  const compact = written.replaceAll(' ', '').replace(/^[\d.]+$/, '$&s');
  if (!/^(\d+(\.\d+)?(ms|s|m|h|d))+$/.test(compact)) return undefined;
  let total = 0;
  for (const [, amount, unit] of compact.matchAll(/([\d.]+)(ms|s|m|h|d)/g)) {
    total += Number(amount) * MILLISECONDS[unit as keyof typeof MILLISECONDS];
  }
  return total <= TEN_YEARS ? Math.round(total) : undefined;
}

/** A duration, kept as it was written; `milliseconds` gives its value. */
export const duration = text(
  z.string().refine((value) => (parseDuration(value) ?? 0) > 0, 'must be a duration such as 90s, 10m or 1h30m'),
);

export function milliseconds(validated: string): number {
  const value = parseDuration(validated);
  if (value === undefined) throw new RangeError(`"${validated}" is not a duration`);
  return value;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const parts = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ] as const;
  return parts.map(([amount, unit]) => (amount ? `${amount}${unit}` : '')).join('');
}

export const MiB = 1024 * 1024;

/** Bytes in `512MiB`, `512M` (both binary, as in fdisk), `500GB` (decimal, as on the label) or `4096`. */
export function parseSize(written: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?) ?(?:([kmgtp])(i?b?)|b)?$/i.exec(written.trim());
  if (!match) return undefined;
  const [, amount, prefix, suffix] = match;
  const power = prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0;
  const bytes = Math.floor(Number(amount) * (suffix?.toLowerCase() === 'b' ? 1000 : 1024) ** power);
  return Number.isSafeInteger(bytes) ? bytes : undefined;
}

/** A size, kept as it was written; `bytes` gives its value. */
export const size = text(
  z.string().refine((value) => parseSize(value) !== undefined, 'must be a size such as 512MiB, 20GiB or 500GB'),
);

export function bytes(validated: string): number {
  const value = parseSize(validated);
  if (value === undefined) throw new RangeError(`"${validated}" is not a size`);
  return value;
}

export function formatBytes(count: number): string {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return power === 0 ? `${Math.round(count)} B` : `${(count / 1024 ** power).toFixed(1)} ${'KMGTP'[power - 1]}iB`;
}
