import { IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import { MAX_MACHINES } from '../../contract/schema/fleet.ts';
import type { Inventory } from '../../contract/schema/inventory.ts';
import { phaseOf } from '../../contract/schema/lifecycle.ts';
import type { RolloutPreview, RolloutSpec, Target } from '../../contract/schema/rollout.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { Parameters } from '../../platform/db/parameters.ts';
import { requireRow } from '../../platform/records/store.ts';
import { shortfallOf } from '../claims/shortfall.ts';
import { claimTable } from '../claims/status.ts';
import { type HardwareRow, hardwareKind } from '../hardware/kind.ts';
import { checkSelector, inventoryColumn, labelCondition, meetsInventory } from '../hardware/selection.ts';
import { mayBeRunning } from '../jobs/confirmation.ts';
import { needsOf, readyImages } from '../jobs/needs.ts';
import { type CheckedWork, checkWork, lostSecrets, unmasked } from '../jobs/work.ts';
import { unfinishedWorkflows } from '../workflows/availability.ts';
import type { Planning } from '../workflows/planning.ts';
import { previewWorkflow } from '../workflows/preview.ts';
import { machinesLeft } from './approval.ts';

/** Rendering takes some milliseconds a machine, and what is wrong for one is mostly wrong for all. */
const MAX_REHEARSED = 100;

type Machine = Pick<HardwareRow, 'id' | 'name' | 'labels' | 'spec' | 'status'>;

/** Why a rollout leaves this machine alone. It is asked when the list is made, and again at the machine's turn. */
export function skipReason({ spec, status }: Machine, workflow?: string, claimId?: string): string | undefined {
  const phase = phaseOf(status);
  if (spec.protected) return 'protected';
  if (spec.cordoned) return 'cordoned';
  if (status.heldAt) return 'held after a restore';
  if (status.claim?.id !== claimId) return status.claim ? `claimed by ${status.claim.name}` : 'no longer in the claim';
  if (!['registered', 'available', 'in-use'].includes(phase)) return phase;
  return workflow && `busy with ${workflow}`;
}

export function installedOn({ status: { installed, adoptedAt } }: Machine): string | undefined {
  return installed ? `${installed.template} of ${installed.at.slice(0, 10)}` : adoptedAt && 'an adopted system';
}

async function approvedIds(db: Queryable, references: string[]): Promise<string[]> {
  const rows = await db.query<{ id: string; name: string }>(
    'select id, name from hardware where name = any($1) or id::text = any($1)',
    [references],
  );
  const known = new Map([
    ...rows.map(({ id }) => [id, id] as const),
    ...rows.map(({ id, name }) => [name, id] as const),
  ]);
  const ids = new Set<string>();
  for (const [at, reference] of references.entries())
    ids.add(
      known.get(reference) ?? (await requireRow(db, hardwareKind, reference, { field: `spec.hardware[${at}]` })).id,
    );
  return [...ids];
}

async function listTargets(db: Queryable, spec: RolloutSpec, claimId: string | undefined): Promise<Target[]> {
  const { selector, topologyKey } = spec;
  const approved = spec.hardware && (await approvedIds(db, spec.hardware));
  const sql = new Parameters();
  const conditions = [labelCondition(selector, sql)];
  if (claimId) conditions.push(`claim_id = ${sql.bind(claimId)}`);
  if (selector === undefined && !claimId) conditions.push(`id = any(${sql.bind(approved)})`);
  const rows = await db.query<Machine & { inventory: Inventory | null }>(
    `select id, name, labels, spec, status - 'inventory' as status, ${inventoryColumn([selector])}
     from hardware where ${conditions.join(' and ')} order by name`,
    sql.values,
  );
  const rank = new Map(approved?.map((id, at) => [id, at]));
  const machines = rows
    .filter(({ inventory }) => meetsInventory(selector, inventory))
    .sort((a, b) => (rank.get(a.id) ?? rank.size) - (rank.get(b.id) ?? rank.size));
  const matching = new Set(machines.map(({ id }) => id));
  if (approved?.some((id) => !matching.has(id))) {
    const message = 'names a machine that the selector or the claim does not cover';
    throw refusal('conflict', [{ field: 'spec.hardware', message, hint: 'Look at the list again with --dry-run' }]);
  }
  const busy = await unfinishedWorkflows(db, machines);
  return machines.map((machine) => {
    const { id, name, labels } = machine;
    const message =
      skipReason(machine, busy.get(id), claimId) ?? (approved && !rank.has(id) ? 'not approved' : undefined);
    const domain = topologyKey && Object.hasOwn(labels, topologyKey) ? labels[topologyKey] : undefined;
    const state = message ? 'skipped' : 'waiting';
    return { hardware: name, hardwareId: id, state, message, domain, installed: installedOn(machine) };
  });
}

/** Renders the work for the first targets, and tells each fault once. */
async function rehearse(db: Queryable, planning: Planning, work: CheckedWork, targets: Target[]): Promise<Problem[]> {
  const request = { templateRevision: work.template.revision, params: unmasked(work.params, work) };
  const problems = new Map<string, Problem>();
  const warnings = new Map<string, Problem>();
  for (const { hardware, hardwareId } of targets.slice(0, MAX_REHEARSED)) {
    try {
      const preview = await previewWorkflow(db, work.template.id, { ...request, hardware: hardwareId }, planning);
      for (const warning of preview.warnings) warnings.set(`${warning.field} ${warning.message}`, warning);
    } catch (error) {
      if (!(error instanceof IngotError) || error.problems.length === 0) throw error;
      for (const problem of error.problems) {
        const key = `${problem.field} ${problem.message}`;
        if (!problems.has(key)) problems.set(key, { ...problem, message: `for ${hardware}: ${problem.message}` });
      }
    }
  }
  if (problems.size > 0) throw refusal('invalid', [...problems.values()]);
  return [...warnings.values()];
}

/** The operator may have read the preview for a long time. */
async function requireUnchanged(db: Queryable, images: string[], approvedAt: string): Promise<void> {
  const changed = await db.query<{ name: string }>(
    "select name from images where name = any($1) and date_trunc('ms', updated_at) > $2",
    [images, approvedAt],
  );
  const problems = changed.map(({ name }) => ({
    field: 'spec.approvedAt',
    message: `the image ${name} has changed since this rollout was approved`,
    hint: 'Look at it again with --dry-run',
  }));
  if (problems.length > 0) throw refusal('conflict', problems);
}

export interface RolloutPlan extends RolloutPreview {
  work: CheckedWork;
  claim: { id: string; name: string } | undefined;
}

/** What a rollout of this spec would do. It changes nothing. */
export async function planRollout(db: Queryable, planning: Planning, spec: RolloutSpec): Promise<RolloutPlan> {
  checkSelector(spec.selector, 'spec.selector');
  const work = await checkWork(db, spec, {});
  const lost = lostSecrets(work.params, work);
  if (lost.length > 0) throw refusal('invalid', lost);
  const claim = spec.claim ? await requireRow(db, claimTable, spec.claim, { field: 'spec.claim' }) : undefined;
  // By the database's clock, as the times of installs are.
  const [{ at }] = (await db.query('select least(clock_timestamp(), $1) as at', [spec.approvedAt])) as [{ at: Date }];
  const listedAt = at.toISOString();
  const targets = await listTargets(db, spec, claim?.id);
  if (targets.length === 0 || targets.length > MAX_MACHINES) {
    const message =
      targets.length === 0
        ? ['no machine matches', ...(await shortfallOf(db, spec.selector)).unmet].join('; ')
        : `more than ${MAX_MACHINES} machines match`;
    throw refusal('invalid', [{ field: 'spec.selector', message, hint: 'See the labels with: ingot hardware list' }]);
  }
  const waiting = targets.filter(({ state }) => state === 'waiting');
  const params = unmasked(work.params, work);
  const needs = await needsOf(db, planning, { source: work.source, params, machines: () => machinesLeft(db, targets) });
  if (spec.approvedAt) await requireUnchanged(db, needs.images, spec.approvedAt);
  return {
    template: work.template,
    images: await readyImages(db, needs.images),
    targets,
    running: await mayBeRunning(db, waiting),
    warnings: await rehearse(db, planning, work, waiting),
    work,
    claim,
    listedAt,
  };
}
