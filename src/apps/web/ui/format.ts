import { formatBytes, formatDuration } from '../../../contract/protocol/scalars.ts';

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString('en')} ${noun}${amount === 1 ? '' : 's'}`;
}

export function capital(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** `in-use` as `In use`. */
export function title(word: string): string {
  return capital(word.replaceAll('-', ' '));
}

export function size(bytes: number): string {
  return formatBytes(bytes).replace('.0 ', ' ');
}

export function elapsed(ms: number): string {
  return formatDuration(Math.max(0, ms < 10_000 ? ms : Math.round(ms / 1000) * 1000));
}

/** Such as `2 × 894 GiB, 7.3 TiB`. */
export function diskSizes(sizes: number[]): string {
  const names = sizes.toSorted((a, b) => a - b).map((bytes) => size(bytes).replace(/(\d\d)\.\d/, '$1'));
  return [...tally(names)].map(([name, amount]) => (amount > 1 ? `${amount} × ${name}` : name)).join(', ');
}

export function tally<T>(values: T[]): Map<T, number> {
  const counts = new Map<T, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

export function pairs(values: object): string {
  return Object.entries(values)
    .map(([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
    .join(', ');
}

/** The first few, and how many more there are. */
export function some(names: string[], most = 5): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}
