import { blocker } from '../../contract/schema/blocker.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import { IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import { MAX_MACHINES } from '../../contract/schema/fleet.ts';
import { projectOf } from '../../contract/schema/project-names.ts';
import type { RolloutPreview, RolloutSpec, Target } from '../../contract/schema/rollout.ts';
import { databaseTime, type Queryable, type Scope } from '../../platform/db/database.ts';
import { requireClaim } from '../claims/index.ts';
import {
  availabilityOf,
  checkSelector,
  findHardware,
  type HardwareRow,
  type Machine,
  resolveHardware,
  shortfallOf,
} from '../hardware/index.ts';
import { readyImages } from '../images/index.ts';
import { type CheckedWork, checkWork, jobsAtRisk, needsOf, requireSecrets, unmasked } from '../jobs/index.ts';
import { type Planning, previewWorkflow, withWorkflows } from '../workflows/index.ts';
import { machinesLeft } from './approval.ts';

/** Rendering takes some milliseconds a machine, and what is wrong for one is mostly wrong for all. */
const MAX_PREVIEWS = 100;

/** Why a rollout skips this machine. It is checked when the list is made, and again before the machine starts. */
export function skipReason({ project }: Scope, machine: Machine, claimId?: string): string | undefined {
  const { claim } = machine.status;
  if (project !== undefined && projectOf(claim?.name ?? '') !== project) return `no longer held by ${project}`;
  // A rollout over a claim skips the machines outside that claim instead. All of a project's machines are in its claims.
  const claimed = (project === undefined || claimId !== undefined) && claim?.id !== claimId;
  const found = blocker({ ...availabilityOf(machine), claimed }, 'rollout');
  if (found === 'claimed') return claim ? `claimed by ${claim.name}` : 'no longer in the claim';
  if (found === 'agentless') return 'boots its own file, and not the agent';
  if (found === 'held') return 'held after a restore';
  return found === 'busy' ? `busy with ${machine.workflow}` : found;
}

export function installedOn({ status: { installed, adoptedAt } }: HardwareRow): string | undefined {
  return installed ? `${installed.template} of ${installed.at.slice(0, 10)}` : adoptedAt && 'an adopted system';
}

async function listTargets(db: Queryable, spec: RolloutSpec, claimId: string | undefined): Promise<Target[]> {
  const { selector, topologyKey } = spec;
  const approved = spec.hardware && (await resolveHardware(db, spec.hardware, 'spec.hardware'));
  const ids = selector === undefined && !claimId ? (approved ?? []) : undefined;
  const rows = await findHardware(db, { selector, ids, claimIds: claimId ? [claimId] : undefined });
  const rank = new Map(approved?.map((id, at) => [id, at]));
  const machines = rows.sort((a, b) => (rank.get(a.id) ?? rank.size) - (rank.get(b.id) ?? rank.size));
  const matching = new Set(idsOf(machines));
  if (approved?.some((id) => !matching.has(id))) {
    const message = 'names a machine that the selector or the claim does not cover';
    throw refusal('conflict', [{ field: 'spec.hardware', message, hint: 'Look at the list again with --dry-run' }]);
  }
  return (await withWorkflows(db, machines)).map((machine) => {
    const { id, name, labels } = machine;
    const message = skipReason(db.scope, machine, claimId) ?? (approved && !rank.has(id) ? 'not approved' : undefined);
    const domain = topologyKey && Object.hasOwn(labels, topologyKey) ? labels[topologyKey] : undefined;
    const state = message ? 'skipped' : 'waiting';
    return { hardware: name, hardwareId: id, state, message, domain, installed: installedOn(machine) };
  });
}

/** Renders the work for the first targets. Throws their problems and returns their warnings, without repeats. */
async function previewTargets(
  db: Queryable,
  planning: Planning,
  work: CheckedWork,
  targets: Target[],
): Promise<Problem[]> {
  const request = { templateRevision: work.template.revision, params: unmasked(work.params, work) };
  const problems = new Map<string, Problem>();
  const warnings = new Map<string, Problem>();
  for (const { hardware, hardwareId } of targets.slice(0, MAX_PREVIEWS)) {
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

/** An image may have changed while the operator was reading the preview. */
async function requireUnchanged(db: Queryable, images: string[], approvedAt: string): Promise<void> {
  const problems = (await readyImages(db, images, approvedAt)).map(({ name }) => ({
    field: 'spec.approvedAt',
    message: `the image ${name} has changed since this rollout was approved`,
    hint: 'Look at it again with --dry-run',
  }));
  if (problems.length > 0) throw refusal('conflict', problems);
}

async function whyNoMatch(db: Queryable, { selector }: RolloutSpec): Promise<string> {
  if (db.scope.project !== undefined) return `no machine that ${db.scope.project} holds matches`;
  return ['no machine matches', ...(await shortfallOf(db, selector)).unmet].join('; ');
}

interface RolloutPlan extends RolloutPreview {
  work: CheckedWork;
  claim: { id: string; name: string } | undefined;
}

/** What a rollout of this spec would do. It changes nothing. */
export async function planRollout(db: Queryable, planning: Planning, spec: RolloutSpec): Promise<RolloutPlan> {
  checkSelector(spec.selector, 'spec.selector');
  const work = await checkWork(db, spec, {});
  requireSecrets('invalid', work.params, work);
  const claim = spec.claim ? await requireClaim(db, spec.claim, 'spec.claim') : undefined;
  // By the database's clock, as the times of installs are.
  const now = (await databaseTime(db)).getTime();
  const listedAt = new Date(Math.min(now, spec.approvedAt ? Date.parse(spec.approvedAt) : now)).toISOString();
  const targets = await listTargets(db, spec, claim?.id);
  if (targets.length === 0 || targets.length > MAX_MACHINES) {
    const message = targets.length === 0 ? await whyNoMatch(db, spec) : `more than ${MAX_MACHINES} machines match`;
    throw refusal('invalid', [{ field: 'spec.selector', message, hint: 'See the labels with: ingot hardware list' }]);
  }
  const waiting = targets.filter(({ state }) => state === 'waiting');
  const params = unmasked(work.params, work);
  const needs = await needsOf(db, planning, { source: work.source, params, machines: () => machinesLeft(db, targets) });
  if (spec.approvedAt) await requireUnchanged(db, needs.images, spec.approvedAt);
  return {
    template: work.template,
    images: (await readyImages(db, needs.images)).map(({ name, digest }) => ({ name, digest })),
    targets,
    running: await jobsAtRisk(db, planning, waiting),
    warnings: await previewTargets(db, planning, work, waiting),
    work,
    claim,
    listedAt,
  };
}
