import type { DiskPin, Result } from '../../contract/protocol/wire.ts';

const MAX_ENTRIES = 256;

/** A machine's text as PostgreSQL can store it: bounded, with no NUL and no half of a surrogate pair. */
export function storable(text: string, maxLength = 256): string {
  return Buffer.from(text.slice(0, maxLength)).toString().replaceAll('\0', '');
}

/** A bounded copy of a list of flat objects. */
export function storableList<T extends object>(items: T[]): T[] {
  const clean = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.slice(0, MAX_ENTRIES).map(clean);
    return typeof value === 'string' ? storable(value, 1000) : value;
  };
  return items
    .slice(0, MAX_ENTRIES)
    .map((item) => Object.fromEntries(Object.entries(item).map(([key, value]) => [key, clean(value)])) as T);
}

export function storableResult(result: Result): Result {
  const outputs = Object.entries(result.outputs).slice(0, MAX_ENTRIES);
  return {
    ...result,
    message: storable(result.message, 4000),
    durationMs: Number.isFinite(result.durationMs) ? result.durationMs : 0,
    outputs: Object.fromEntries(outputs.map(([key, value]) => [storable(key), storable(value, 1024 * 1024)])),
    pins: storableList<DiskPin>(result.pins),
    erasures: storableList(result.erasures),
    warnings: result.warnings.slice(0, MAX_ENTRIES).map((warning) => storable(warning, 1000)),
  };
}
