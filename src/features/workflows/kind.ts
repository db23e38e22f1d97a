import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { asStored, idsOf, mapValues } from '../../contract/schema/collections.ts';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import { asWritten } from '../../contract/schema/plain-scalars.ts';
import { shortName } from '../../contract/schema/project-names.ts';
import { type Labels, MASK } from '../../contract/schema/record.ts';
import { DEFAULT_WORKER } from '../../contract/schema/template.ts';
import { isMapping, parse } from '../../contract/schema/validate.ts';
import {
  isFinished,
  type WorkflowSpec,
  type WorkflowStatus,
  workflowSchema,
  workflowStates,
} from '../../contract/schema/workflow.ts';
import { databaseTime, type Queryable, savepoint, type Transaction } from '../../platform/db/database.ts';
import { oneOf } from '../../platform/records/filters.ts';
import type { Admission, Filter, Kind, Submission } from '../../platform/records/kind.ts';
import { findReferred, findRow, requireRow, storedReference } from '../../platform/records/store.ts';
import { createRecord } from '../../platform/records/write.ts';
import { hardwareKind, notePasswordAccess } from '../hardware/index.ts';
import { runsInstaller, stepsOf, templateKind } from '../templates/index.ts';
import { requireAvailable } from './availability.ts';
import { liveStatuses } from './live-status.ts';
import { type Planning, planWorkflow } from './planning.ts';
import { conditionsForWork, powerWarnings } from './power-risk.ts';
import { assign, newRun, storeEffects } from './runs.ts';
import { initialStatus, open } from './state/control.ts';
import { isOpen, type WorkflowSecrets } from './state/run.ts';
import { readPlan, type WorkflowRow, workflowTable } from './store.ts';
import { concealPlan } from './stored-plan.ts';

type Submitted = Submission<WorkflowSpec, WorkflowStatus>;
type Admitted = Admission<WorkflowSpec, WorkflowStatus>;

async function admitNew(submission: Submitted, planning: Planning): Promise<Admitted> {
  const { tx, id, name, spec, warn } = submission;
  const { actor } = tx.scope;
  const masked = Object.entries(spec.params ?? {})
    .filter(([, value]) => value === MASK)
    .map(([key]) => ({ field: `spec.params.${key}`, message: 'is masked', hint: 'Give the real value' }));
  if (masked.length > 0) throw refusal('invalid', masked);
  const planned = await planWorkflow(tx, spec, { id, name }, planning, true);
  const { plan, secrets: params, template, machines, warnings } = planned;
  const steps = stepsOf(plan);
  const mayErase = steps.some(({ definition }) => definition.writesDisk);
  const confirmed = spec.reinstall === true || submission.confirmed === true;
  const conditions = await conditionsForWork(tx, Object.values(machines), planning);
  await requireAvailable(tx, name, machines, () => confirmed, mayErase);
  [...warnings, ...powerWarnings(plan, machines, conditions, confirmed)].forEach(warn);
  if (spec.timeout) Object.assign(plan, { timeout: spec.timeout, timeoutIsFixed: true });
  plan.startTimeout = spec.startTimeout ?? plan.startTimeout;

  const secrets = {
    params,
    reportTokens: mapValues(machines, () => randomBytes(24).toString('base64url')),
    installerKey: steps.some(runsInstaller) ? randomBytes(32).toString('base64url') : undefined,
  } satisfies WorkflowSecrets;
  const run = newRun({ plan, steps, secrets }, initialStatus(plan, template), await databaseTime(tx));
  const { status } = run;
  status.startedBy = actor;
  if (warnings.length > 0) status.warnings = warnings;
  if (confirmed) status.confirmed = { at: run.time(), by: actor };
  for (const worker of Object.values(status.workers)) {
    worker.reinstall = confirmed || undefined;
    worker.vacant = conditions.get(worker.hardwareId)?.isClean || undefined;
  }
  open(run);
  const concealed = concealPlan(plan, secrets);
  return {
    spec: {
      ...spec,
      template: shortName(template.name),
      hardware: machines[DEFAULT_WORKER]?.name ?? spec.hardware,
      workers: spec.workers && mapValues(spec.workers, (reference, worker) => machines[worker]?.name ?? reference),
      params:
        spec.params &&
        mapValues(spec.params, (value, key) => (Object.hasOwn(params, key) && !isMapping(value) ? MASK : value)),
    },
    status,
    secrets: concealed.secrets,
    columns: {
      state: status.state,
      template_id: template.id,
      template_revision: template.revision,
      hardware_ids: idsOf(Object.values(machines)),
      plan: JSON.stringify(concealed.plan),
    },
    async stored() {
      await assign(tx, run);
      await notePasswordAccess(tx, Object.values(machines), { runsWork: true });
      for (const check of planning.checks) await check.stored?.(tx, plan);
      await storeEffects(tx, [run]);
    },
  };
}

/** A workflow that comes with a status was exported. It is kept as history and starts nothing. */
async function admitHistory({ tx, asCaller, spec, exportedStatus }: Submitted): Promise<Admitted> {
  const status = parse(workflowSchema.status, exportedStatus, ['status']);
  if (!isFinished(status.state)) {
    Object.assign(status, {
      state: 'cancelled',
      reason: 'imported',
      message: 'it was unfinished when it was exported',
      startBy: undefined,
      finishBy: undefined,
      awaitingConfirmation: undefined,
    });
    for (const action of status.actions.filter(isOpen))
      action.state = action.state === 'running' ? 'cancelled' : 'skipped';
    for (const attempt of status.actions.flatMap(({ attempts }) => attempts))
      if (attempt.state === 'running') attempt.state = 'cancelled';
  }
  status.template.latestRevision = undefined;
  const hardwareIds: string[] = [];
  for (const worker of Object.values(status.workers)) {
    const machine = await findRow(asCaller, hardwareKind, worker.hardware);
    if (machine) hardwareIds.push(machine.id);
    worker.hardwareId = machine?.id ?? worker.hardwareId;
  }
  const template = await findReferred(tx, templateKind, status.template.name);
  return { spec, status, columns: { state: status.state, hardware_ids: hardwareIds, template_id: template?.id } };
}

/** Applying the same workflow again changes nothing, whether it names records by name or id, and masked or not. */
async function admitAgain({ tx, name, spec, warn }: Submitted, existing: WorkflowRow): Promise<Admitted> {
  const { params: secrets = {} } = existing.secrets as Partial<WorkflowSecrets>;
  const machineName = async (reference: string): Promise<string> =>
    (await findRow(tx, hardwareKind, reference))?.name ?? reference;
  const workers = { ...spec.workers };
  for (const [worker, reference] of Object.entries(workers)) workers[worker] = await machineName(reference);
  const given = {
    ...spec,
    template: await storedReference(tx, templateKind, spec.template, 'spec.template'),
    hardware: await machineName(spec.hardware),
    workers: spec.workers && workers,
    params: spec.params && mapValues(spec.params, (value, key) => (secrets[key] === String(value) ? MASK : value)),
  };
  // A release has removed the stored parameters, so there are none to compare.
  if (existing.status.clearedAt) given.params = undefined;
  const { awaitingConfirmation: waits, message } = existing.status;
  if (waits) warn({ message: `${name} is ${message}` });
  if (isDeepStrictEqual(asWritten(asStored(given)), asWritten(existing.spec))) return { spec: existing.spec };
  const hint = waits ? `To confirm it, run: ingot workflow confirm ${name}` : 'Give the new workflow another name';
  throw refusal('conflict', [
    { field: 'spec', message: `workflow "${name}" exists with another spec, and a spec never changes`, hint },
  ]);
}

const idOf = async (db: Queryable, kind: Kind, reference: string): Promise<string> =>
  (await requireRow(db, kind, reference)).id;

const filters: Record<string, Filter> = {
  state: oneOf('state', workflowStates),
  hardware: {
    description: 'Those that ran on this machine.',
    // The subquery keeps the planner from walking all workflows in order of age to find one machine's few.
    where: async (value, bind, db) =>
      `id = any(array(select id from workflows where hardware_ids @> ${bind([await idOf(db, hardwareKind, value)])}))`,
  },
  template: {
    description: 'Those made from this template.',
    where: async (value, bind, db) => `template_id = ${bind(await idOf(db, templateKind, value))}`,
  },
};

export function workflowName({ template, hardware }: Pick<WorkflowSpec, 'template' | 'hardware'>): string {
  const stem = `${shortName(template)}-${hardware}`
    // `tink`'s scripts give ids, of which the start is enough.
    .replace(/\b([\da-f]{8})(-[\da-f]{4}){3}-[\da-f]{12}\b/g, '$1')
    .replace(/[^\w.-]+/g, '')
    .replace(/^[_.-]+/, '');
  return `${stem.slice(0, 180) || 'workflow'}-${randomBytes(4).toString('hex')}`;
}

export function workflowKind(planning: Planning): typeof workflowTable {
  return {
    ...workflowTable,
    dependent: true,
    newestFirst: true,
    filters,
    statuses: liveStatuses,
    generateName: workflowName,
    admit(submission) {
      if (submission.existing) return admitAgain(submission, submission.existing);
      return submission.exportedStatus === undefined ? admitNew(submission, planning) : admitHistory(submission);
    },
    async deleting(tx, { id, name, status }) {
      // A pending workflow can be deleted, which also disarms the netboot.
      if (status.state === 'running')
        throw new IngotError('conflict', `${name} is running. End it first: ingot workflow cancel ${name}`);
      // Refuses a plan of a newer version.
      await readPlan(tx, id);
      const freed = await tx.query<{ hardware_id: string }>(
        'delete from assignments where workflow_id = $1 returning hardware_id',
        [id],
      );
      for (const { hardware_id } of freed) tx.notify('Hardware', hardware_id);
    },
  };
}

/**
 * Creates a workflow for a claim, rollout, wipe or reinstall, with the same checks as for one in a file. A refusal
 * changes nothing, and the transaction can go on.
 */
export function createWorkflow(
  tx: Transaction,
  planning: Planning,
  request: { name: string; labels?: Labels; spec: WorkflowSpec },
  { dryRun = false } = {},
): Promise<WorkflowRow> {
  return savepoint(tx, () => createRecord(tx, workflowKind(planning), request), { dryRun });
}
