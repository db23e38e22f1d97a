import { bmcUser } from '../../../contract/protocol/actions/bmc-user.ts';
import type { WorkflowSpec, WorkflowStatus } from '../../../contract/schema/workflow.ts';
import type { Transaction } from '../../../platform/db/database.ts';
import type { SecretValues } from '../../../platform/db/sealing.ts';
import { type Plan, stepsOf } from '../../templates/plan.ts';
import { revealPlan } from '../../workflows/stored-plan.ts';

// The workflows of a machine's last owner. After a release they say what ran, when and by whom, and nothing more.

export interface OwnersWorkflow {
  id: string;
  spec: WorkflowSpec;
  status: WorkflowStatus;
  plan: Plan | null;
  secrets: SecretValues;
  /** Whether its token was not an admin's. */
  byOperator: boolean;
  /** Whether another machine still runs the system that it installed, and so needs its metadata. */
  isShared: boolean;
}

/** The reconciler's wipes belong to nobody. */
const ON_MACHINE = "hardware_ids @> array[$1::uuid] and not (labels ? 'ingot/wipe' and status->>'startedBy' is null)";

/** SQL: whether the token of this name is not an admin's. One that is gone may not have been. */
export const isOperator = (name: string): string =>
  `not coalesce((select bool_and(role = 'admin') from tokens where name = ${name} and type = 'token'), false)`;

/** Those that no release has cleared yet, locked. */
export function ownersWorkflows(tx: Transaction, hardwareId: string): Promise<OwnersWorkflow[]> {
  return tx.query(
    `select id, spec, status, plan, secrets, ${isOperator("w.status->>'startedBy'")} as "byOperator",
       exists (select from hardware h where h.id = any(w.hardware_ids) and h.id <> $1 and h.phase = 'in-use'
               and h.status->'installed'->>'workflowId' = w.id::text) as "isShared"
     from workflows w where ${ON_MACHINE} and status->>'clearedAt' is null order by id for no key update`,
    [hardwareId],
  );
}

/** The BMC accounts that it has made or given a password. `mayHaveTried` also counts attempts that failed. */
export function bmcUsersOf(
  { plan, secrets, status }: OwnersWorkflow,
  hardwareId: string,
  mayHaveTried: boolean,
): string[] {
  if (!plan || !status.actions.some(({ uses }) => uses === bmcUser.name)) return [];
  const steps = stepsOf(revealPlan({ plan, secrets }));
  return status.actions.flatMap(({ uses, worker, state, attempts }, index) => {
    const hasRun = state === 'success' || (mayHaveTried && attempts.length > 0);
    const isHere = status.workers[worker]?.hardwareId === hardwareId;
    return uses === bmcUser.name && isHere && hasRun ? String(steps[index]?.action.with.username) : [];
  });
}

/** Outputs, warnings and what an action or the installed system said may all quote a parameter. */
function historyOf(status: WorkflowStatus, clearedAt: string): WorkflowStatus {
  const { failure, actions, workers } = status;
  const failed =
    failure && `"${actions[failure.action]?.name}" ${failure.state === 'timeout' ? 'timed out' : 'failed'}`;
  return {
    ...status,
    clearedAt,
    message: failed ?? status.message,
    failure: failure && { ...failure, message: failed ?? '' },
    warnings: undefined,
    workers: Object.fromEntries(
      Object.entries(workers).map(([name, { firstBoot, ...worker }]) => [
        name,
        { ...worker, firstBoot: firstBoot && { ...firstBoot, message: '' } },
      ]),
    ),
    actions: actions.map(({ outputs: _, attempts, ...action }) => ({
      ...action,
      attempts: attempts.map(({ message: _, lateReport, ...attempt }) => ({
        ...attempt,
        lateReport: lateReport && { at: lateReport.at, outcome: lateReport.outcome },
      })),
    })),
  };
}

/** Events that hold only names and times. */
const HARMLESS_EVENTS = [
  'created',
  'started',
  'retried',
  'powered',
  'action-started',
  'action-succeeded',
  'action-skipped',
  'success',
  'cancelled',
];

/** Removes the parameters, secrets, report tokens, plans, outputs and logs of these workflows of the machine. */
export async function clearWorkflows(tx: Transaction, hardwareId: string, workflows: OwnersWorkflow[]): Promise<void> {
  const now = new Date().toISOString();
  const ids = workflows.map(({ id }) => id);
  if (ids.length > 0) {
    const cleared = workflows.map(({ id, spec, status }) => ({
      id,
      spec: { ...spec, params: undefined },
      status: historyOf(status, now),
    }));
    await tx.query(
      `update workflows w set (spec, status, plan, secrets, revision, updated_at) =
         (c.spec, c.status, null, '{}', revision + 1, now())
       from json_to_recordset($1) as c (id uuid, spec json, status json) where w.id = c.id and w.id = any($2)`,
      [JSON.stringify(cleared), ids],
    );
    await tx.query(
      "update events set message = replace(type, '-', ' ') where record_id = any($1) and type <> all($2)",
      [ids, HARMLESS_EVENTS],
    );
    for (const id of ids) tx.changed('Workflow', id);
  }
  // Also of those cleared before: an action that was cancelled may have sent its last lines since.
  await tx.query(
    `delete from attempt_output where workflow_id = any(array(
       select id from workflows where ${ON_MACHINE} and status->>'clearedAt' is not null))`,
    [hardwareId],
  );
}
