// The one answer to "may this be done to this machine now?". The server's queries and the console use the same table.

import type { PowerState } from './bmc.ts';
import type { Phase } from './lifecycle.ts';

/** What can block an intent, besides the phase. All but `busy` are in the `blockers` column of the hardware table. */
const FLAGS = ['protected', 'cordoned', 'held', 'claimed', 'checking', 'switchingOff', 'agentless', 'busy'] as const;
export type Flag = (typeof FLAGS)[number];
export type Blocker = Flag | Phase;

/**
 * A flag is set if its value is truthy. `busy` means that the machine has an unfinished workflow, and `agentless` that
 * its own boot files leave no way to boot the agent.
 */
export type Availability = { phase: Phase } & { [F in Flag]?: unknown };

const OUT_OF_SERVICE = ['discovered', 'rejected', 'wiping', 'quarantined', 'retired'] as const;

/** What blocks each intent. The first that applies is the one that is reported. */
export const BLOCKERS = {
  claim: [
    'protected',
    'cordoned',
    'held',
    'agentless',
    'checking',
    'switchingOff',
    'registered',
    'in-use',
    ...OUT_OF_SERVICE,
  ],
  'install-member': ['cordoned'],
  rollout: ['protected', 'cordoned', 'held', 'agentless', 'claimed', ...OUT_OF_SERVICE, 'checking', 'busy'],
  check: ['protected', 'held', 'agentless', 'claimed', ...OUT_OF_SERVICE, 'checking', 'busy', 'switchingOff'],
  'create-workflow': ['protected', 'held', 'agentless', ...OUT_OF_SERVICE, 'checking', 'busy'],
  'create-wipe-workflow': ['protected', 'held', 'agentless', 'busy'],
  'start-workflow': ['protected'],
  'run-action': ['switchingOff'],
  'change-standing': ['checking', 'busy'],
  'join-pool': ['agentless'],
  'request-wipe': ['protected', 'held', 'claimed', 'agentless', 'checking', 'busy'],
  // An operator's own `wipe` or `retire` goes ahead on a cordoned machine. The wipe after an accept or a release waits.
  'run-requested-wipe': ['held'],
  'run-automatic-wipe': ['held', 'cordoned'],
  'netboot-when-idle': ['held'],
  'power-on': ['held'],
  'control-power': ['held', 'protected'],
  'maintain-power': ['held', 'protected', 'cordoned', 'agentless', 'checking'],
  delete: ['busy', 'protected', 'checking', 'in-use', 'wiping', 'quarantined'],
  // If the record were deleted and then applied again, the machine would no longer be protected.
  'force-delete': ['protected'],
} as const satisfies Record<string, Blocker[]>;
export type Intent = keyof typeof BLOCKERS;

export const isFlag = (blocker: Blocker): blocker is Flag => FLAGS.includes(blocker as Flag);

/** Undefined if nothing blocks the intent. */
export function blocker(machine: Availability, intent: Intent): Blocker | undefined {
  return BLOCKERS[intent].find((each) => (isFlag(each) ? machine[each] : machine.phase === each));
}

/** The phases in which each verb that changes a machine's phase applies. On a wiping machine it replaces the wipe. */
export const VERB_PHASES = {
  accept: ['discovered', 'rejected', 'registered', 'retired'],
  register: ['discovered', 'rejected', 'retired'],
  reject: ['discovered'],
  adopt: ['discovered', 'registered', 'in-use'],
  release: ['in-use', 'wiping'],
  wipe: ['registered', 'wiping', 'available', 'in-use', 'quarantined'],
  retire: ['registered', 'wiping', 'available', 'in-use', 'quarantined'],
} satisfies Record<string, Phase[]>;

/** What is known of a machine at one moment. */
export interface Condition {
  power: PowerState;
  hasAgent: boolean;
  isClean: boolean;
}

/** Whether the machine may be running a system of its own. If so, a person must confirm any cut of its power. */
export function mayBeRunning({ power, hasAgent, isClean }: Condition): boolean {
  return power !== 'off' && !hasAgent && !isClean;
}
