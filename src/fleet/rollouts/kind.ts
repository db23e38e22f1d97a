import { hardwareKind } from '../../hardware/kind.ts';
import { oneOf } from '../../records/filters.ts';
import type { Admission, Submission } from '../../records/kind.ts';
import { findRow } from '../../records/store.ts';
import { IngotError, refusal } from '../../schema/errors.ts';
import { counted } from '../../schema/fleet.ts';
import { MASK } from '../../schema/record.ts';
import {
  type RolloutSpec,
  type RolloutStatus,
  rolloutSchema,
  rolloutStates,
  type Target,
} from '../../schema/rollout.ts';
import { asStored } from '../../schema/stored.ts';
import { isMapping, parse } from '../../schema/validate.ts';
import { templateKind } from '../../templates/kind.ts';
import { claimTable } from '../claims/status.ts';
import { imported, isSame, type Workshop } from '../jobs.ts';
import { workMerging } from '../merging.ts';
import { lostSecrets, secretNames, secretParams } from '../work.ts';
import {
  advanceApproved,
  advanceRollout,
  observeRollout,
  observeRollouts,
  type RolloutKind,
  type RolloutRow,
  rolloutTable,
} from './advance.ts';
import { summarized } from './progress.ts';
import { planRollout } from './targets.ts';

type Submitted = Submission<RolloutSpec, RolloutStatus>;
type Admitted = Admission<RolloutSpec, RolloutStatus>;

const MOST_NAMED = 20;
const NOBODY = '00000000-0000-0000-0000-000000000000';

function listed(texts: string[]): string {
  return texts.slice(0, MOST_NAMED).join(', ') + (texts.length > MOST_NAMED ? ', ...' : '');
}

async function admitNew({ tx, spec: given, actor, warn }: Submitted, workshop: Workshop): Promise<Admitted> {
  const { template, images, targets, warnings, work, claim, listedAt } = await planRollout(
    tx,
    workshop.planning,
    given,
  );
  const waiting = targets.filter(({ state }) => state === 'waiting');
  const skipped = targets
    .filter(({ state }) => state === 'skipped')
    .map((each) => `${each.hardware} (${each.message})`);
  const field = 'spec.selector';
  if (waiting.length === 0)
    throw refusal('conflict', [{ field, message: `every machine would be skipped: ${listed(skipped)}` }]);
  const installed = waiting.filter((target) => target.installed).map(({ hardware }) => hardware);
  if (installed.length > 0 && !given.reinstall) {
    const message = `this may erase ${counted(installed.length, 'installed machine')}: ${listed(installed)}`;
    throw refusal('confirmation_required', [{ field, message, hint: 'To confirm, set reinstall: true' }]);
  }
  warnings.forEach(warn);
  if (skipped.length > 0) warn({ field, message: `skipping ${listed(skipped)}` });

  const spec = { ...given, template: template.name, claim: claim?.name, params: work.params };
  spec.paused ||= undefined;
  const status = summarized(spec, {
    state: 'running',
    message: '',
    counts: {},
    template,
    images,
    listedAt,
    startedBy: actor,
    claimId: claim?.id,
    targets,
  });
  return { spec, status, secrets: work.secrets, stored: (row) => advanceApproved(tx, workshop, row) };
}

/** A rollout that comes with a status was exported. It keeps its list, and starts nothing until it is resumed. */
async function admitExported({ tx, spec: given, exportedStatus, actor, warn }: Submitted): Promise<Admitted> {
  const exported = parse(rolloutSchema.status, exportedStatus, ['status']);
  const targets: Target[] = [];
  for (const target of exported.targets) {
    const machine = await findRow(tx, hardwareKind, target.hardware);
    targets.push(imported(target, machine?.id ?? NOBODY));
  }
  const template = await findRow(tx, templateKind, exported.template.name);
  const claimId = given.claim && ((await findRow(tx, claimTable, given.claim))?.id ?? NOBODY);
  const status = {
    ...exported,
    targets,
    claimId,
    template: { ...exported.template, id: template?.id ?? NOBODY },
    images: exported.images ?? [],
  };
  const names = template ? secretNames(template.spec, given.params) : [];
  const masked = Object.keys(given.params ?? {}).filter((name) => names.includes(name));
  const { params, secrets } = withSecrets(given, masked, {});
  const spec = { ...given, params, paused: true };
  lostSecrets(params, { secrets }).forEach(warn);
  return { spec, secrets, status: summarized(spec, { ...status, startedBy: actor, tolerated: undefined }) };
}

/** Moves the values of these parameters into the secrets. A mask keeps what is there. */
function withSecrets(
  spec: RolloutSpec,
  names: string[],
  kept: Record<string, string>,
): Pick<RolloutSpec, 'params'> & Pick<RolloutRow, 'secrets'> {
  if (names.length === 0) return { params: spec.params, secrets: {} };
  const params = { ...spec.params };
  const values = { ...kept };
  for (const name of names.filter((each) => !isMapping(params[each]))) {
    if ((params[name] ?? MASK) !== MASK) values[name] = String(params[name]);
    params[name] = MASK;
  }
  return { params, secrets: Object.keys(values).length > 0 ? { params: values } : {} };
}

/** What was approved stays as it is. Only the pace can change, and a secret that an export lost can be given again. */
async function admitAgain(
  { tx, name, spec: given }: Submitted,
  existing: RolloutRow,
  workshop: Workshop,
): Promise<Admitted> {
  const kept = secretParams(existing);
  const masked = Object.keys(existing.spec.params ?? {}).filter((key) => existing.spec.params?.[key] === MASK);
  const { params, secrets } = withSecrets(given, masked, kept);
  const spec = {
    ...given,
    params,
    template: (await findRow(tx, templateKind, given.template))?.name ?? given.template,
    claim: given.claim && ((await findRow(tx, claimTable, given.claim))?.name ?? given.claim),
    paused: (given.paused ?? existing.spec.paused) || undefined,
  };
  const fixed = ({ maxParallel, maxPerDomain, maxFailures, paused, ...rest }: RolloutSpec): object => ({
    params: {},
    ...asStored(rest),
  });
  const changesSecret = Object.entries(kept).some(([key, value]) => secretParams({ secrets })[key] !== value);
  if (changesSecret || !isSame(fixed(spec), fixed(existing.spec))) {
    const message = `rollout "${name}" exists, and only its maxParallel, maxPerDomain, maxFailures and paused can change`;
    throw refusal('conflict', [{ field: 'spec', message, hint: 'Give the new rollout another name' }]);
  }
  const lost = spec.paused ? [] : lostSecrets(params, { secrets });
  if (lost.length > 0) throw refusal('invalid', lost);
  return {
    spec: { ...spec, params: existing.spec.params },
    secrets,
    stored: (row) => (existing.spec.paused && !spec.paused ? advanceApproved : advanceRollout)(tx, workshop, row),
  };
}

export function rolloutKind(workshop: Workshop): RolloutKind {
  return {
    ...rolloutTable,
    merging: workMerging,
    dependent: true,
    filters: { state: oneOf('state', rolloutStates) },
    statuses: observeRollouts,
    admit(submission) {
      if (submission.existing) return admitAgain(submission, submission.existing, workshop);
      return submission.exportedStatus === undefined ? admitNew(submission, workshop) : admitExported(submission);
    },
    async deleting(tx, row) {
      const { state, counts } = await observeRollout(tx, row);
      if (state === 'running' || counts.running)
        throw new IngotError(
          'conflict',
          `${row.name} is still at work. End it first: ingot rollout cancel ${row.name}`,
        );
    },
  };
}
