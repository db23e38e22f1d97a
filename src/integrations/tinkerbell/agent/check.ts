import type { Problem } from '../../../contract/schema/errors.ts';
import { MASK } from '../../../contract/schema/record.ts';
import { type Step, stepsOf } from '../../../features/templates/index.ts';
import type { PlanCheck } from '../../../features/workflows/index.ts';
import { AGENT_LABEL, usesTinkerbellAgent } from '../workers.ts';

function refusalReason({ action }: Step, hasSecrets: boolean): string | undefined {
  if (action.uses !== 'container') return `runs only containers, not ${action.uses}`;
  if (hasSecrets) return 'is never given a workflow that has a secret, because anyone can pose as it';
  return action.with.entrypoint === undefined ? undefined : 'cannot replace an entrypoint';
}

/** Refuses what Tinkerbell's agent cannot run or must not see. Its actions are `silent`: it sends no heartbeats. */
export const tinkerbellAgentCheck: PlanCheck = {
  async review(_, plan) {
    const problems: Problem[] = [];
    const steps = stepsOf(plan).filter(({ action, definition }) => action.if !== false && !definition.onServer);
    const hasSecrets =
      Object.values(plan.params).includes(MASK) ||
      steps.some(({ action }) => JSON.stringify(action.with).includes(MASK) && action.deferred.length > 0);
    for (const step of steps) {
      const machine = plan.workers[step.worker]?.machine;
      if (!machine || !usesTinkerbellAgent(machine)) continue;
      step.action.silent = true;
      const reason = refusalReason(step, hasSecrets);
      const message = `${machine.name} is marked for Tinkerbell's agent, which ${reason}`;
      const hint = `To use Ingot's agent, remove its label ${AGENT_LABEL}`;
      if (reason && !problems.some((problem) => problem.message === message))
        problems.push({ field: step.action.field, message, hint });
    }
    return { problems, warnings: [] };
  },
};
