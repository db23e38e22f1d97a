import { type LaterAction, REBUILD_BOOT_IMAGE } from '../../../contract/protocol/wire.ts';
import type { Run, Turn } from './run.ts';
import { isOpen } from './run.ts';

// A boot image may be older than the server. That must come out before a disk is written, and not after.

/** What the machine's agent may yet be given after this turn, clean-up included. */
function laterTurns(run: Run, { index, step: { worker } }: Turn): Turn[] {
  return run.status.actions
    .map((_, at) => run.turnAt(at))
    .slice(index + 1)
    .filter(({ step, action }) => step.worker === worker && isOpen(action))
    .filter(({ step }) => !step.definition.onServer && step.action.if !== false);
}

/**
 * Whether the turn is this boot's first write. Until then an old agent is no harm, and a template may begin by
 * rebooting it into a newer one.
 */
export function isFirstWrite(run: Run, { step }: Turn, bootId: string): boolean {
  const hasWritten = (): boolean =>
    run.status.actions.some(
      ({ state, attempts }) =>
        state === 'success' && attempts.some((each) => each.bootId === bootId && each.diskWritten),
    );
  return step.definition.writesDisk && !hasWritten();
}

/** Why an agent that has named these actions as its own must not begin. */
export function lackingActions(run: Run, turn: Turn, actions: string[]): string | undefined {
  const needed = new Set([turn, ...laterTurns(run, turn)].map(({ step }) => step.action.uses));
  const lacking = [...needed].filter((uses) => !actions.includes(uses));
  if (lacking.length === 0) return undefined;
  const what = `the action${lacking.length > 1 ? 's' : ''} ${lacking.join(', ')}`;
  return `the agent on ${turn.worker.hardware} lacks ${what}, so "${turn.action.name}" was not started. ${REBUILD_BOOT_IMAGE}`;
}

/** For the agent to check, because only it knows which inputs it takes. No secret is sent before its turn. */
export function laterActions(run: Run, turn: Turn): LaterAction[] {
  return laterTurns(run, turn).map((later) => {
    const { name, uses, with: given, deferred } = later.step.action;
    // Parsed, as at its dispatch, so that the defaults of new inputs are in it.
    const parsed = deferred.length === 0 ? later.step.definition.input.safeParse(given).data : undefined;
    return { name, uses, input: JSON.stringify(parsed ?? given), incomplete: parsed === undefined };
  });
}
