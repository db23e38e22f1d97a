import { formatBytes, formatDuration } from '../../../contract/protocol/scalars.ts';
import { listed } from '../../../contract/schema/fleet.ts';

export function countText(amount: number, noun: string): string {
  return `${amount.toLocaleString('en')} ${noun}${amount === 1 ? '' : 's'}`;
}

export function capitalize(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** `in-use` as `In use`. */
export function humanize(word: string): string {
  return capitalize(word.replaceAll('-', ' '));
}

export function formatSize(bytes: number): string {
  return formatBytes(bytes).replace('.0 ', ' ');
}

export function formatElapsed(ms: number): string {
  return formatDuration(Math.max(0, ms < 10_000 ? ms : Math.round(ms / 1000) * 1000));
}

/** Such as `2 × 894 GiB, 7.3 TiB`. */
export function diskSizesText(sizes: number[]): string {
  const names = sizes.toSorted((a, b) => a - b).map((bytes) => formatSize(bytes).replace(/(\d\d)\.\d/, '$1'));
  return [...tally(names)].map(([name, amount]) => (amount > 1 ? `${amount} × ${name}` : name)).join(', ');
}

export function tally<T>(values: T[]): Map<T, number> {
  const counts = new Map<T, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

/** Such as `2 created, 1 updated`. */
export function tallyText(values: string[]): string {
  return [...tally(values)].map(([value, amount]) => `${amount} ${value}`).join(', ');
}

/** A string unchanged, and any other value as JSON. */
export function valueText(value: unknown, indent?: number): string {
  return typeof value === 'string' ? value : JSON.stringify(value, null, indent);
}

export function pairsText(values: object): string {
  return Object.entries(values)
    .map(([key, value]) => `${key}=${valueText(value)}`)
    .join(', ');
}

/** The first few names, and how many more there are. */
export function shortList(names: string[], max = 5): string {
  return listed(names, max);
}

/** The first line of a message, capitalized. */
export function headline(message: string): string {
  return capitalize(message.split('\n')[0] ?? '');
}

export function shortDigest(digest: string): string {
  return digest.replace('sha256:', '').slice(0, 12);
}
