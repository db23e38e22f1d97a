import type { PowerState } from '../../contract/schema/bmc.ts';
import { type Lifecycle, phaseOf } from '../../contract/schema/lifecycle.ts';

/** What is known of a machine at one moment. */
export interface Condition {
  power: PowerState;
  hasAgent: boolean;
  isClean: boolean;
}

/** Whether it may be running a system of its own. If so, nothing cuts its power until a person has confirmed that. */
export function mayBeRunning({ power, hasAgent, isClean }: Condition): boolean {
  return power !== 'off' && !hasAgent && !isClean;
}

/** Whether it came into the pool through a wipe. */
export function wasWiped({ standing, wipe, unwiped }: Lifecycle): boolean {
  return standing === 'accepted' && wipe?.state === 'done' && !unwiped;
}

/** Wiped, and given to nobody since. */
export function isClean(status: Lifecycle): boolean {
  return wasWiped(status) && phaseOf(status) === 'available';
}
