import type { VNode } from 'preact';
import { useNow } from '../state/hooks.ts';
import { formatElapsed } from './format.ts';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

/** A relative time, such as `5 min ago`. The tooltip has the exact time. */
export function Time({ at }: { at: string }): VNode {
  const ago = useNow(15_000) - Date.parse(at);
  const [unit, ms] = UNITS.find(([, ms]) => Math.abs(ago) >= ms) ?? [];
  const span = ms && `${Math.floor(Math.abs(ago) / ms)} ${unit}`;
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {span ? (ago > 0 ? `${span} ago` : `in ${span}`) : 'just now'}
    </time>
  );
}

const clock = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  hourCycle: 'h23',
});

export function ExactTime({ at }: { at: string }): VNode {
  return (
    <time dateTime={at} title={at}>
      {clock.format(new Date(at))}
    </time>
  );
}

export function Duration({ from, to }: { from: string; to?: string }): VNode {
  const now = useNow(to ? undefined : 1000);
  const ms = to ? Date.parse(to) - Date.parse(from) : Math.round((now - Date.parse(from)) / 1000) * 1000;
  return <>{formatElapsed(ms)}</>;
}
