// What may be done to a machine: `blocker` for rows, for queries and for error messages.

import {
  type Availability,
  BLOCKERS,
  type Blocker,
  blocker,
  type Intent,
  isFlag,
} from '../../contract/schema/blocker.ts';
import { isAgentless } from '../../contract/schema/boot-files.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { type Lifecycle, phaseOf, phases } from '../../contract/schema/lifecycle.ts';
import type { Machine } from './store.ts';

type Inputs = Pick<Machine, 'spec' | 'status' | 'switchingOff' | 'workflow'>;

export function availabilityOf({ spec, status, switchingOff, workflow }: Inputs): Availability {
  return {
    phase: phaseOf(status),
    protected: spec.protected,
    cordoned: spec.cordoned,
    held: status.heldAt,
    claimed: status.claim,
    checking: status.check,
    switchingOff,
    agentless: isAgentless(spec),
    busy: workflow,
  };
}

export const blockerOf = (machine: Inputs, intent: Intent): Blocker | undefined =>
  blocker(availabilityOf(machine), intent);

/** `blockerOf` as an SQL condition on the hardware table. It ignores `busy`, which only the workflows know. */
export function allowsSql(intent: Intent): string {
  const blockers: readonly Blocker[] = BLOCKERS[intent];
  const open = phases.filter((phase) => !blockers.includes(phase));
  return `(phase = any('{${open}}') and not blockers && '{${blockers.filter(isFlag)}}')`;
}

export function blockerProblem({ name, status, workflow }: Machine, found: Blocker): Problem {
  const first = (verb: string): string => `First run: ingot hardware ${verb} ${name}`;
  const texts: Partial<Record<Blocker, [predicate: string, hint?: string]>> = {
    protected: ['is protected', first('unprotect')],
    held: [
      'is held, because the database was restored',
      `If its record is right, an operator of the site can run: ingot hardware resume ${name}`,
    ],
    claimed: [
      `belongs to the claim ${status.claim?.name}`,
      `Take it out of the claim first, as with: ingot claim remove ${status.claim?.name} ${name}`,
    ],
    busy: [`has an unfinished workflow, ${workflow}`, `Wait for it, or run: ingot workflow cancel ${workflow}`],
    checking: ['is being checked', `Wait for that with: ingot hardware check ${name} --last`],
    switchingOff: ['is being switched off'],
    agentless: [
      'has its own boot file on every port, so it cannot boot the agent',
      'Take netboot.bootFiles out of its record. If the file starts the agent, set netboot.bootFilesStartAgent: true',
    ],
    wiping: ['is being wiped', 'Wait until it is available'],
    quarantined: ['is quarantined', first('wipe')],
  };
  const isUnregistered = ['discovered', 'rejected', 'retired'].includes(found);
  const [predicate, hint] = texts[found] ?? [`is ${found}`, isUnregistered ? first('register') : undefined];
  return { message: `${name} ${predicate}`, hint };
}

/** Why this may not be done to the machine now, with the next step. */
export function problemWith(machine: Machine, intent: Intent): Problem | undefined {
  const found = blockerOf(machine, intent);
  return found && blockerProblem(machine, found);
}

export function requireAllowed(machine: Machine, intent: Intent): void {
  const problem = problemWith(machine, intent);
  if (problem) throw refusal('conflict', [problem]);
}

/** Whether the machine entered the pool through a wipe. */
export function wasWiped({ standing, wipe, unwiped }: Lifecycle): boolean {
  return standing === 'accepted' && wipe?.state === 'done' && !unwiped;
}

/** Whether the machine has been wiped, and not used since. */
export function isClean(status: Lifecycle): boolean {
  return wasWiped(status) && phaseOf(status) === 'available';
}
