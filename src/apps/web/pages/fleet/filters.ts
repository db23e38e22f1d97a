import type { Phase } from '../../../../contract/schema/lifecycle.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { byText } from '../../state/live.ts';
import type { View } from '../../state/route.ts';

// Which machines the fleet page shows, and in what order. No DOM.

/** In the order of a machine's life. */
export const PHASES: Record<Phase, string> = {
  discovered: 'Unknown machines that netbooted',
  registered: 'Known, and outside the pool',
  wiping: 'In the pool, and not clean yet',
  available: 'In the pool, and free to claim',
  'in-use': 'Claimed, installed or adopted',
  quarantined: 'A wipe failed',
  rejected: 'Not ours',
  retired: 'Erased for good',
};

export function hasFailed({ work }: MachineSummary): boolean {
  return work?.state === 'failed' || work?.state === 'timeout';
}

export function isWorking(machine: MachineSummary): boolean {
  return machine.work !== undefined && !hasFailed(machine);
}

export function isBroken(machine: MachineSummary): boolean {
  return machine.phase === 'quarantined' || (hasFailed(machine) && machine.phase !== 'retired');
}

/** The one state that best describes it: its work if it has any, and else its phase. */
export function stateOf(machine: MachineSummary): string {
  return machine.phase === 'quarantined' || machine.phase === 'retired'
    ? machine.phase
    : (machine.work?.state ?? machine.phase);
}

export const CONDITIONS: Record<string, [title: string, holds: (machine: MachineSummary) => unknown]> = {
  working: ['Has a workflow', isWorking],
  broken: ['Failed or quarantined', isBroken],
  'bmc-trouble': ['BMC in trouble', ({ bmcTrouble }) => bmcTrouble],
  'power-failed': ['Power request failed', ({ powerFailure }) => powerFailure],
  unconfirmed: ['Needs confirmation', ({ work }) => work?.awaitsConfirmation],
  'not-erased': ['Not fully erased', ({ wipeCaveat }) => wipeCaveat],
  protected: ['Protected', (machine) => machine.protected],
  cordoned: ['Cordoned', ({ cordoned }) => cordoned],
  held: ['Held since a restore', ({ held }) => held],
  connected: ['Agent connected', ({ connected }) => connected],
};

const texts = new WeakMap<MachineSummary, string>();

function textOf(machine: MachineSummary): string {
  let text = texts.get(machine);
  if (text === undefined) {
    const { name, macs, address, product, serial, claim, labels } = machine;
    const spellings = macs.flatMap((mac) => [mac, mac.replaceAll(':', '-'), mac.replaceAll(':', '')]);
    text = [name, ...spellings, address, product, serial, claim, ...Object.entries(labels).flat()]
      .join('\n')
      .toLowerCase();
    texts.set(machine, text);
  }
  return text;
}

function unquote(value: string): string {
  return /^".*"$/s.test(value) ? value.slice(1, -1).replace(/\\(.)/g, '$1') : value;
}

export function termsOf(search: string): string[] {
  return search.match(/(?:"(?:\\.|[^"\\])*"|\S)+/g) ?? [];
}

/**
 * All terms must hold. `KEY=VALUE` and `KEY!=VALUE` test a label, and several values for one key are alternatives.
 * Anything else is looked for in the name, the addresses, the model, the serial and the labels.
 */
export function searchFor(search: string): (machine: MachineSummary) => boolean {
  const wanted = new Map<string, string[]>();
  const tests: ((machine: MachineSummary) => boolean)[] = [];
  for (const term of termsOf(search)) {
    const [, key, not, given = ''] = /^([\w./-]+)(!?)=(.*)$/s.exec(term) ?? [];
    const value = unquote(key ? given : term.toLowerCase());
    if (!key) tests.push((machine) => textOf(machine).includes(value));
    else if (not) tests.push(({ labels }) => labels[key] !== value);
    else wanted.set(key, [...(wanted.get(key) ?? []), value]);
  }
  for (const [key, values] of wanted) tests.push(({ labels }) => values.includes(labels[key] as string));
  return (machine) => tests.every((test) => test(machine));
}

/** Sorts after every state and address. */
const LAST = 'z';

const ORDERS = new Map<string, (machine: MachineSummary) => string | number>([
  ['phase', ({ phase }) => Object.keys(PHASES).indexOf(phase)],
  ['activity', ({ work }) => work?.state ?? LAST],
  ['power', ({ power, bmcTrouble, powerFailure }) => bmcTrouble ?? (powerFailure && 'failed') ?? power ?? LAST],
  ['address', ({ address }) => address ?? LAST],
  ['cpus', ({ cpuThreads = 0 }) => cpuThreads],
  ['memory', ({ memory = 0 }) => memory],
  ['disks', ({ disks = [] }) => disks.reduce((sum, size) => sum + size, 0)],
]);

/** `machines` are in the order of their names. `sort` is a column, with `-` before it for descending. */
export function applyView(machines: MachineSummary[], { q = '', phase, only, sort = 'name' }: View): MachineSummary[] {
  const found = searchFor(q);
  const holds = only && Object.hasOwn(CONDITIONS, only) ? CONDITIONS[only]?.[1] : undefined;
  const shown = machines.filter(
    (machine) => (!phase || machine.phase === phase) && (!holds || holds(machine)) && found(machine),
  );
  const keyOf = ORDERS.get(sort.replace(/^-/, ''));
  if (keyOf) {
    shown.sort((a, b) => {
      const [first, second] = [keyOf(a), keyOf(b)];
      return typeof first === 'number' ? first - Number(second) : byText(first, String(second));
    });
  }
  return sort.startsWith('-') ? shown.reverse() : shown;
}

/** The values of each label, in order. */
export function labelValues(machines: MachineSummary[]): Map<string, string[]> {
  const values = new Map<string, Set<string>>();
  for (const { labels } of machines)
    for (const [key, value] of Object.entries(labels))
      values.set(key, (values.get(key) ?? new Set<string>()).add(value));
  return new Map([...values].sort(([a], [b]) => byText(a, b)).map(([key, each]) => [key, [...each].sort(byText)]));
}
