import {
  CHECK_STEPS,
  type CheckResult,
  type CheckStep,
  type HardwareCheck,
} from '../../contract/schema/hardware-check.ts';
import { type CheckState, STAGES } from './stages.ts';
import type { CheckRow } from './store.ts';

export function resultsOf({ results }: CheckState): CheckResult[] {
  return (Object.keys(CHECK_STEPS) as CheckStep[]).flatMap((step) => (results[step] ? { step, ...results[step] } : []));
}

export function stateOf({ state, hasEnded }: Pick<CheckRow, 'state' | 'hasEnded'>): HardwareCheck['state'] {
  if (!hasEnded) return 'running';
  if (state.wasCutShort) return 'cancelled';
  return resultsOf(state).some(({ result }) => result === 'failed') ? 'failed' : 'passed';
}

export function viewOf(check: CheckRow, name: string): HardwareCheck {
  const { id, state, startedAt, hasEnded } = check;
  const isByHand = state.stage === 'netboot' && !state.found && state.deadline;
  const doing = isByHand ? 'restart the machine now, and let it boot from the network' : STAGES[state.stage].doing;
  const message = hasEnded ? '' : doing;
  return { id, name, state: stateOf(check), message, startedAt: startedAt.toISOString(), results: resultsOf(state) };
}
