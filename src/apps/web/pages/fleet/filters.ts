import type { Phase } from '../../../../contract/schema/lifecycle.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { isBroken, isWorking } from '../../shared/machines/conditions.ts';
import { matchesSearch } from '../../shared/machines/search.ts';
import { compareText } from '../../state/live.ts';
import type { View } from '../../state/route.ts';

// Which machines the fleet page shows, and in what order.

/** In the order of a machine's life. */
export const PHASES: Record<Phase, string> = {
  discovered: 'Unknown machines that netbooted',
  registered: 'Known, and outside the pool',
  wiping: 'In the pool, and not clean yet',
  available: 'In the pool, and free to claim',
  'in-use': 'Claimed, installed or adopted',
  quarantined: 'A wipe failed',
  rejected: 'Not ours',
  retired: 'Erased, and permanently out of use',
};

/** The state that best describes a machine: that of its workflow if it has one, and otherwise its phase. */
export function stateOf(machine: MachineSummary): string {
  return machine.phase === 'quarantined' || machine.phase === 'retired'
    ? machine.phase
    : (machine.work?.state ?? machine.phase);
}

export const CONDITIONS: Record<string, [title: string, test: (machine: MachineSummary) => unknown]> = {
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

/** `machines` must be sorted by name. `sort` is a column, with `-` before it for descending. */
export function applyView(machines: MachineSummary[], { q = '', phase, only, sort = 'name' }: View): MachineSummary[] {
  const found = matchesSearch(q);
  const matches = only && Object.hasOwn(CONDITIONS, only) ? CONDITIONS[only]?.[1] : undefined;
  const shown = machines.filter(
    (machine) => (!phase || machine.phase === phase) && (!matches || matches(machine)) && found(machine),
  );
  const keyOf = ORDERS.get(sort.replace(/^-/, ''));
  if (keyOf) {
    shown.sort((a, b) => {
      const [first, second] = [keyOf(a), keyOf(b)];
      return typeof first === 'number' ? first - Number(second) : compareText(first, String(second));
    });
  }
  return sort.startsWith('-') ? shown.reverse() : shown;
}
