// `blocker` for stored rows, for queries and for error messages.

import {
  type Availability,
  BLOCKERS,
  type Blocker,
  blocker,
  type Intent,
  isFlag,
} from '../../contract/schema/blocker.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { phaseOf, phases } from '../../contract/schema/lifecycle.ts';
import type { HardwareRow } from './store.ts';

export type Subject = Pick<HardwareRow, 'name' | 'spec' | 'status' | 'switchingOff'> & {
  /** The name of its unfinished workflow, where the caller has looked that up. */
  workflow?: string;
};

export function availabilityOf({ spec, status, switchingOff, workflow }: Omit<Subject, 'name'>): Availability {
  const { protected: isProtected, cordoned } = spec;
  return {
    phase: phaseOf(status),
    protected: isProtected,
    cordoned,
    held: status.heldAt,
    claimed: status.claim,
    switchingOff,
    busy: workflow,
  };
}

export const blockerOf = (machine: Omit<Subject, 'name'>, intent: Intent): Blocker | undefined =>
  blocker(availabilityOf(machine), intent);

/** The same as a condition on the hardware table. It cannot see `busy`, which is the workflows' to know. */
export function allows(intent: Intent): string {
  const blockers: readonly Blocker[] = BLOCKERS[intent];
  const open = phases.filter((phase) => !blockers.includes(phase));
  return `(phase = any('{${open}}') and not blockers && '{${blockers.filter(isFlag)}}')`;
}

export function blockerProblem({ name, status, workflow }: Subject, found: Blocker): Problem {
  const first = (verb: string): string => `First run: ingot hardware ${verb} ${name}`;
  const texts: Partial<Record<Blocker, [predicate: string, hint?: string]>> = {
    protected: ['is protected', first('unprotect')],
    held: ['is held, because the database was restored', `If its record is right, run: ingot hardware resume ${name}`],
    claimed: [`belongs to the claim ${status.claim?.name}`, 'Take it out of the claim first'],
    busy: [`has an unfinished workflow, ${workflow}`, `Wait for it, or run: ingot workflow cancel ${workflow}`],
    switchingOff: ['is being switched off'],
    wiping: ['is being wiped', 'Wait until it is available'],
    quarantined: ['is quarantined', first('wipe')],
  };
  const isUnregistered = ['discovered', 'rejected', 'retired'].includes(found);
  const [predicate, hint] = texts[found] ?? [`is ${found}`, isUnregistered ? first('register') : undefined];
  return { message: `${name} ${predicate}`, hint };
}

/** Why this may not be done to the machine now, with the next step. */
export function problemWith(machine: Subject, intent: Intent): Problem | undefined {
  const found = blockerOf(machine, intent);
  return found && blockerProblem(machine, found);
}

export function requireAllowed(machine: Subject, intent: Intent): void {
  const problem = problemWith(machine, intent);
  if (problem) throw refusal('conflict', [problem]);
}
