import { refusal } from '../../contract/schema/errors.ts';
import type { Consent, Outcome, Targets } from '../../contract/schema/lifecycle.ts';
import { asStored } from '../../contract/schema/stored.ts';
import { isWipedSince } from '../../contract/schema/wipes.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { applyInTransaction } from '../../platform/records/apply.ts';
import { reveal } from '../../platform/records/private.ts';
import type { WorkflowKind, WorkflowRow } from '../workflows/kind.ts';
import type { WorkflowSecrets } from '../workflows/state/run.ts';
import { eachTarget, requireConsent } from './targets.ts';
import type { Subject } from './verbs.ts';

/** Runs again the workflow that installed the machine, or else its last one since it was wiped. Says what it created. */
async function repeat(
  tx: Transaction,
  workflows: WorkflowKind,
  machine: Subject,
  actor: string,
  latest?: boolean,
): Promise<string> {
  const [last] = await tx.query<WorkflowRow>(
    `select name, spec, status, secrets from workflows
     where hardware_ids @> array[$1::uuid] and status->'workers'->'default'->>'hardwareId' = $1::text and not labels ? 'ingot/wipe'
     order by name = $2 desc nulls last, status->>'clearedAt' is null and (status->>'finishedAt' <= $3) is not true desc,
       status->>'diskWritten' = 'true' desc, seq desc limit 1`,
    [machine.id, machine.status.installed?.workflow, machine.status.wipe?.finishedAt],
  );
  const refuse = (message: string): never => {
    throw refusal('conflict', [
      { message, hint: `Create one with: ingot workflow create -r ${machine.name} -t TEMPLATE` },
    ]);
  };
  if (!last) return refuse(`${machine.name} has no workflow to run again`);
  if (isWipedSince(machine.status, last.status))
    refuse(`${machine.name} has had no workflow since it was wiped, and nothing from before a wipe is repeated`);
  if (last.spec.workers) refuse(`${last.name} ran on other machines too, so it is not run again for ${machine.name}`);

  const { template } = last.status;
  const spec = {
    ...last.spec,
    hardware: machine.id,
    templateRevision: latest ? undefined : template.revision,
    params: { ...reveal(last).params, ...(last.secrets as Partial<WorkflowSecrets>).params },
    reinstall: true,
  };
  const name = workflows.generateName?.({ ...spec, hardware: machine.name });
  await applyInTransaction(tx, workflows, { metadata: { name }, spec: asStored(spec) }, actor);
  return `${name} repeats ${last.name}, with the template ${template.name} at ${latest ? 'its newest revision' : `revision ${template.revision}`}`;
}

export async function reinstall(
  tx: Transaction,
  workflows: WorkflowKind,
  request: Targets & Consent & { latest?: boolean },
  actor: string,
): Promise<Outcome[]> {
  const outcomes = await eachTarget(tx, request, async (machine) => {
    await tx.query('savepoint reinstall');
    let kept = false;
    try {
      const message = await repeat(tx, workflows, machine, actor, request.latest);
      kept = !request.dryRun;
      return { name: machine.name, result: 'changed', message, erases: `the system on ${machine.name}` };
    } finally {
      await tx.query(kept ? 'release reinstall' : 'rollback to reinstall');
    }
  });
  requireConsent(outcomes, request);
  return outcomes;
}
