import { randomUUID } from 'node:crypto';
import type { container } from '../../../contract/protocol/actions/container.ts';
import type { InputOf } from '../../../contract/protocol/actions/definition.ts';
import { Outcome, Result } from '../../../contract/protocol/wire.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { agentsOf, storable } from '../../../features/agents/index.ts';
import { stepsOf } from '../../../features/templates/index.ts';
import {
  type Assigned,
  findAttempt,
  type Gateway,
  isOpen,
  label,
  readAssignment,
  workflowIdOf,
} from '../../../features/workflows/index.ts';
import type { Database } from '../../../platform/db/database.ts';
import { AGENT_LABEL } from '../hardware/resource.ts';
import { actionName } from '../templates/container.ts';
import { departureOf } from '../templates/translate.ts';
import { findWorker, usesTinkerbellAgent } from '../workers.ts';
import { type ActionResponse, type ActionStatusRequest, StateType } from './generated/workflow.ts';

/** Stands for the version in a machine's status. */
const AGENT = 'tinkerbell';
const STARTED = "Tinkerbell's agent has started the container. Its output stays on the machine.\n";

const OUTCOMES = new Map([
  [StateType.SUCCESS, Outcome.OUTCOME_SUCCESS],
  [StateType.FAILED, Outcome.OUTCOME_FAILED],
  [StateType.TIMEOUT, Outcome.OUTCOME_TIMEOUT],
]);

interface Standing extends Partial<Assigned> {
  hardwareId: string;
  bootId: string | undefined;
}

/** The step whose turn it is, if it was planned for their agent. */
function turnOf({ plan, status, wanted }: Standing) {
  const index = status?.actions.findIndex(isOpen) ?? -1;
  const steps = plan && wanted ? stepsOf(plan) : [];
  const step = steps[index];
  const isLast = !steps.slice(index + 1).some((other) => other.worker === step?.worker && !other.definition.onServer);
  return step?.action.silent
    ? { step, isLast, startedAt: status?.actions[index]?.attempts.at(-1)?.startedAt }
    : undefined;
}

/** Tinkerbell's unary, unauthenticated protocol on top of the engine. It keeps nothing in memory. */
export class TinkerbellAgents {
  constructor(
    private readonly db: Database,
    private readonly gateway: Gateway,
  ) {}

  private async standing(agentId: string): Promise<Standing> {
    if (!agentId) throw new IngotError('invalid', 'the agent has no id');
    const machine = await findWorker(this.db, agentId);
    if (!machine || !usesTinkerbellAgent(machine))
      throw new IngotError('not_found', `no machine with this id has the label ${AGENT_LABEL}=true`);
    const agent = (await agentsOf(this.db, [machine.id])).get(machine.id);
    const bootId = agent?.version === AGENT ? agent.bootId : undefined;
    return { hardwareId: machine.id, bootId, ...(await readAssignment(this.db, machine.id)) };
  }

  private async newBoot(hardwareId: string): Promise<string> {
    const [bootId, streamId] = [randomUUID(), randomUUID()];
    const { presence } = this.gateway;
    await presence.arrived({
      hardwareId,
      streamId,
      hello: { bootId, version: AGENT, actions: ['container'], bootUrl: '' },
    });
    presence.departed({ hardwareId, streamId, silentMs: 0 });
    return bootId;
  }

  private async finish(
    hardwareId: string,
    bootId: string,
    ending: Pick<Result, 'attemptId' | 'outcome'> & Partial<Result>,
  ): Promise<void> {
    const result = Result.fromPartial(ending);
    await this.gateway.engine.contact({ hardwareId, bootId, reportUrls: () => [], ready: false, result });
  }

  async getAction(agentId: string): Promise<ActionResponse> {
    const standing = await this.standing(agentId);
    // An attempt has output once the agent has said that it runs it.
    const { hardwareId, attemptId = null, hasOutput: started } = standing;
    const none = new IngotError('not_found', 'there is no action for this agent now');
    if (!turnOf(standing)) throw none;
    // It names no boot. But it asks again after starting an action only if it has been restarted.
    const isSameBoot = !started && (attemptId !== null || standing.status?.state === 'running');
    const bootId = (isSameBoot && standing.bootId) || (await this.newBoot(hardwareId));
    const { action } = await this.gateway.engine.contact({ hardwareId, bootId, reportUrls: () => [], ready: true });
    if (!action) throw none;
    if (action.uses !== 'container' || action.secrets.length > 0) {
      const message = "Tinkerbell's agent is given only containers, and no secret";
      await this.finish(hardwareId, bootId, {
        attemptId: action.attemptId,
        outcome: Outcome.OUTCOME_FAILED,
        message,
        disksUntouched: true,
      });
      throw none;
    }
    const { image, command = [], env = {}, volumes, pid = '' } = JSON.parse(action.input) as InputOf<typeof container>;
    return {
      workflowId: `default/${action.workflow}`,
      taskId: turnOf(standing)?.step.task ?? '',
      agentId,
      actionId: action.attemptId,
      name: action.name,
      image,
      timeout: Math.max(1, Math.round(action.timeoutMs / 1000)),
      command,
      volumes,
      environment: Object.entries(env)
        .map((pair) => pair.join('='))
        .sort(),
      pid,
      namespaces: { network: 'host', pid },
    };
  }

  /** Their agent stops for good if a final report is refused, so none is. A refused start keeps the action from running. */
  async report({ agentId, actionId: attemptId, actionState, message }: ActionStatusRequest): Promise<void> {
    const outcome = OUTCOMES.get(actionState);
    const standing = await this.standing(agentId).catch((error: unknown) => {
      if (outcome && error instanceof IngotError && error.code === 'not_found') return undefined;
      throw error;
    });
    const turn = standing?.attemptId === attemptId ? turnOf(standing) : undefined;
    if (!outcome && !turn) throw new IngotError('conflict', 'this action is no longer wanted');
    if (!standing?.bootId) return;
    const { hardwareId, bootId } = standing;
    const durationMs = turn?.startedAt ? Math.max(0, Date.now() - Date.parse(turn.startedAt)) : 0;
    if (outcome) {
      const said = `Tinkerbell's agent said "${storable(message?.message ?? '')}"`;
      if (!turn && outcome !== Outcome.OUTCOME_SUCCESS) await this.noteLateFailure(hardwareId, attemptId, said);
      const text = outcome === Outcome.OUTCOME_SUCCESS ? '' : `${said}. The container's output is in HookOS's log`;
      return this.finish(hardwareId, bootId, { attemptId, outcome, durationMs, message: text });
    }
    if (!turn) return;
    await this.gateway.output.add({ attemptId, offset: 0, data: Buffer.from(STARTED) });
    const { image, command } = turn.step.action.with as InputOf<typeof container>;
    const name = actionName(image);
    // These take the machine away before their agent can report.
    if (turn.isLast && name !== 'waitdaemon' && (name === 'kexec' || name === 'reboot' || departureOf(command)))
      await this.finish(hardwareId, bootId, { attemptId, outcome: Outcome.OUTCOME_SUCCESS, durationMs });
  }

  private async noteLateFailure(hardwareId: string, attemptId: string, said: string): Promise<void> {
    const workflowId = workflowIdOf(attemptId);
    if (!workflowId) return;
    await this.gateway.engine.change(workflowId, (run) => {
      const found = findAttempt(run, hardwareId, attemptId);
      if (found?.attempt.state !== 'success' || found.attempt.lateReport) return;
      found.attempt.lateReport = { at: run.time(), outcome: 'failed', message: said };
      run.note('late-report', `${label(found.context)} failed after it had been counted as a success: ${said}`);
    });
  }
}
