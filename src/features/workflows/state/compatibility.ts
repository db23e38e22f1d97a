import { type LaterAction, LIBRARY_OVER_TLS, REBUILD_BOOT_IMAGE } from '../../../contract/protocol/wire.ts';
import type { ActionStatus } from '../../../contract/schema/workflow.ts';
import { isOpen, type Run, type StepContext } from './run.ts';

// A boot image may be older than the server. That must be found out before a disk is written.

/** The steps that the machine's agent may be given after this one, clean-up included. */
function laterSteps(run: Run, { index, step: { worker } }: StepContext): StepContext[] {
  return run.status.actions
    .map((_, at) => run.contextAt(at))
    .slice(index + 1)
    .filter(({ step, action }) => step.worker === worker && isOpen(action))
    .filter(({ step }) => !step.definition.onServer && step.action.if !== false);
}

/**
 * Whether the step is this boot's first write. Until then an old agent does no harm, and a template may begin by
 * rebooting it into a newer one.
 */
export function isFirstWrite(run: Run, { step }: StepContext, bootId: string): boolean {
  const isWrite = ({ state, attempts }: ActionStatus): boolean =>
    state === 'success' && attempts.some((each) => each.bootId === bootId && each.diskWritten);
  return step.definition.writesDisk && !run.status.actions.some(isWrite);
}

/** Why an agent that can run only these actions must not start. */
export function lackingActions(run: Run, context: StepContext, actions: string[]): string | undefined {
  const steps = [context, ...laterSteps(run, context)].map(({ step }) => step.action);
  const lacking = [...new Set(steps.map(({ uses }) => uses))].filter((uses) => !actions.includes(uses));
  const usesLibrary = steps.some(({ uses, with: input }) => uses === 'write-image' && input.index);
  if (lacking.length === 0 && (!usesLibrary || actions.includes(LIBRARY_OVER_TLS))) return undefined;
  const what =
    lacking.length > 0 ? `the action${lacking.length > 1 ? 's' : ''} ${lacking.join(', ')}` : 'TLS for images';
  return `the agent on ${context.worker.hardware} lacks ${what}, so "${context.action.name}" was not started. ${REBUILD_BOOT_IMAGE}`;
}

/** The agent checks these, because only it knows which inputs it accepts. Their secrets are not sent yet. */
export function laterActions(run: Run, context: StepContext): LaterAction[] {
  return laterSteps(run, context).map((later) => {
    const { name, uses, with: given, deferred } = later.step.action;
    // Parsed, as at its dispatch, so that the defaults of new inputs are in it.
    const parsed = deferred.length === 0 ? later.step.definition.input.safeParse(given).data : undefined;
    const optional = later.step.cleanup || typeof later.step.action.if === 'string';
    return { name, uses, input: JSON.stringify(parsed ?? given), incomplete: parsed === undefined, optional };
  });
}
