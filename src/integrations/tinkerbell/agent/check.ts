import type { Problem } from '../../../contract/schema/errors.ts';
import { MASK } from '../../../contract/schema/record.ts';
import { type Step, stepsOf } from '../../../features/templates/index.ts';
import type { PlanCheck } from '../../../features/workflows/index.ts';
import { AGENT_LABEL } from '../hardware/resource.ts';
import { usesTinkerbellAgent } from '../workers.ts';

function objection({ action }: Step, hasSecrets: boolean): string | undefined {
  if (action.uses !== 'container') return `runs only containers, not ${action.uses}`;
  if (hasSecrets) return 'is never given a workflow that has a secret, because anyone can pose as it';
  return action.with.entrypoint === undefined ? undefined : 'cannot replace an entrypoint';
}

/** Lets through only what Tinkerbell's agent can run and may see, and marks it as work that goes on in silence. */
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
      const reason = objection(step, hasSecrets);
      const message = `${machine.name} is marked for Tinkerbell's agent, which ${reason}`;
      if (reason && !problems.some((problem) => problem.message === message))
        problems.push({
          field: step.action.field,
          message,
          hint: `To use Ingot's agent, remove its label ${AGENT_LABEL}`,
        });
    }
    return { problems, warnings: [] };
  },
};
