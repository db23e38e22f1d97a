import type { VNode } from 'preact';
import type { Labels as LabelMap } from '../../../contract/schema/record.ts';
import { useNow } from '../state/hooks.ts';
import { href } from '../state/route.ts';
import { capital, title } from './format.ts';

const TONES = {
  good: ['available', 'success', 'ready', 'served', 'created', 'on', 'done'],
  settled: ['in-use', 'bound', 'updated'],
  busy: ['wiping', 'running', 'importing', 'changing'],
  notice: ['discovered', 'pending', 'paused', 'offered', 'awaiting-upload', 'interrupted'],
  bad: ['quarantined', 'failed', 'timeout', 'declined', 'not-served', 'stopped', 'held'],
  faint: ['rejected', 'retired', 'skipped', 'off', 'unchanged', 'waiting', 'unknown'],
};
export type Tone = keyof typeof TONES | 'plain';

const toneByState = new Map(
  Object.entries(TONES).flatMap(([tone, states]) => states.map((state) => [state, tone as Tone] as const)),
);

/** The class that gives a phase or a state its colour, the same on every page. */
export function toneOf(state: string): Tone {
  return toneByState.get(state) ?? 'plain';
}

export function Badge({ state }: { state: string }): VNode {
  return <span class={`badge ${toneOf(state)}`}>{title(state)}</span>;
}

/** With a word beside it if the machine is less clean than its phase suggests. */
export function PhaseBadge({ phase, wipeCaveat }: { phase: string; wipeCaveat?: string }): VNode {
  return (
    <span class="chips">
      <Badge state={phase} />
      {wipeCaveat && <span class="badge notice">{capital(wipeCaveat)}</span>}
    </span>
  );
}

export function Meter({ part, label, tone = 'busy' }: { part: number; label: string; tone?: Tone }): VNode {
  return <progress class={tone} value={part} aria-label={label} />;
}

/** Each leads to the machines that have it, unless `choose` says otherwise. */
export function Labels({ labels, choose }: { labels: LabelMap; choose?(term: string): string }): VNode {
  return (
    <span class="chips">
      {Object.entries(labels).map(([key, value]) => {
        const term = labelTerm(key, value);
        return (
          <a key={key} class="chip" href={choose?.(term) ?? href([], { q: term })}>
            <span>{key}=</span>
            {value}
          </a>
        );
      })}
    </span>
  );
}

/** As the fleet's search takes it. */
export function labelTerm(key: string, value: string): string {
  return `${key}=${/[\s"]/.test(value) ? JSON.stringify(value) : value}`;
}

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

/** How long ago, or how long until; the exact time is its tooltip. */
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
