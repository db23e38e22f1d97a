import { refusal } from '../../contract/schema/errors.ts';
import type { ApprovedImage, RolloutStatus, Target } from '../../contract/schema/rollout.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { isSame, type Workshop } from '../jobs/jobs.ts';
import { holdNeeds, type Needs, needsOf, readyImages, sourceOf, type WorkToPlan } from '../jobs/needs.ts';
import { checkWork, unmasked } from '../jobs/work.ts';
import { currentValues, only } from '../templates/site-values.ts';
import { imageCheck, imageCheckWith } from '../workflows/image-check.ts';
import { workflowKind } from '../workflows/kind.ts';
import type { Planning } from '../workflows/planning.ts';
import type { RolloutRow } from './advance.ts';
import { type Downloads, noteDownloads, sameDownloads } from './downloads.ts';
import { isLeft } from './progress.ts';

// A rollout keeps its own copy of all that its workflows read, so that the last machine gets what the first got.

interface Approval {
  secrets: Pick<Needs, 'defaults' | 'secrets'>;
  downloads: Downloads;
  /** The ids of contents, by the name of their image. */
  contents: Record<string, string> | null;
}

async function readApproval(db: Queryable, rolloutId: string): Promise<Approval | undefined> {
  const [approval] = await db.query<Approval>(
    `select secrets, downloads,
       (select json_object_agg(name, content_id) from approved_images where rollout_id = $1) as contents
     from approvals where rollout_id = $1`,
    [rolloutId],
  );
  return approval;
}

function planningWith(db: Queryable, planning: Planning, { secrets: kept, downloads, contents }: Approval): Planning {
  return {
    ...planning,
    checks: [
      ...planning.checks.map((check) => (check === imageCheck ? imageCheckWith(contents ?? {}) : check)),
      sameDownloads(downloads),
    ],
    site: {
      defaults: async (names) => only(kept.defaults, names),
      secret: async (reference, field) =>
        kept.secrets[`${reference.secret}/${reference.key}`] ?? currentValues(db).secret(reference, field),
    },
  };
}

/** Undefined for a rollout that was imported, or made by an older version, and has not been through `approve`. */
export async function approvedWorkshop(db: Queryable, workshop: Workshop, id: string): Promise<Workshop | undefined> {
  const approval = await readApproval(db, id);
  const planning = approval && planningWith(db, workshop.planning, approval);
  return planning && { planning, workflows: workflowKind(planning) };
}

export function machinesLeft(db: Queryable, targets: Target[]): Promise<HardwareRow[]> {
  const left = targets.filter(isLeft);
  return db.query(`select ${ROW_COLUMNS} from hardware where id = any($1)`, [left.map(({ hardwareId }) => hardwareId)]);
}

export async function workOf(db: Queryable, rollout: RolloutRow): Promise<WorkToPlan> {
  const { template, targets } = rollout.status;
  return {
    source: await sourceOf(db, template.id, template.revision),
    params: unmasked(rollout.spec.params, rollout),
    machines: () => machinesLeft(db, targets),
  };
}

const lacksIn = (images: ApprovedImage[]) => (image: ApprovedImage) => !images.some((each) => isSame(each, image));

function differences(noun: string, kept: Record<string, unknown>, now: Record<string, unknown>): string[] {
  return Object.keys({ ...kept, ...now })
    .filter((name) => !isSame([kept[name]], [now[name]]))
    .map((name) => `the ${noun} ${name}`);
}

/**
 * Copies what the locked rollout needs and has no copy of yet. Gives its status with the images that it installs, and
 * with what the site has changed since.
 */
export async function approve(
  tx: Transaction,
  planning: Planning,
  rollout: RolloutRow,
  status: RolloutStatus,
): Promise<RolloutStatus> {
  const { id, name } = rollout;
  const work = await workOf(tx, rollout);
  const before = await readApproval(tx, id);
  const now = await needsOf(tx, planning, work);
  const needs = before ? await needsOf(tx, planningWith(tx, planning, before), work) : now;
  const { defaults, secrets } = needs;
  const { name: template, revision: templateRevision } = status.template;
  await holdNeeds(tx, template, needs);
  // An export holds no defaults and no Secret values. A rollout of an older version has no `images`, and goes on anyway.
  if (!before && status.images) await checkWork(tx, { template, templateRevision, params: work.params }, {});
  await tx.query('insert into approvals values ($1, $2) on conflict (rollout_id) do update set secrets = $2', [
    id,
    JSON.stringify(tx.seal({ defaults, secrets })),
  ]);
  await tx.query(
    `insert into approved_images select $1, name, content_id from images
     where name = any($2) and status->>'state' = 'ready' on conflict do nothing`,
    [id, needs.images],
  );
  const images = await tx.query<ApprovedImage>(
    `select name, summary->>'digest' as digest from approved_images join image_contents on id = content_id
     where rollout_id = $1 order by name`,
    [id],
  );

  // An export names the images' contents, and does not hold them.
  const lost = (status.images ?? []).filter(lacksIn(images));
  if (lost.length > 0)
    throw refusal(
      'conflict',
      lost.map((image) => ({
        message: `${name} installs ${image.digest} as the image ${image.name}, and the library does not hold that`,
        hint: 'Add that file under this name, or cancel the rollout and create a new one for the machines that are left',
      })),
    );
  const succeeded = status.targets.filter(({ state }) => state === 'success');
  if (!before) await noteDownloads(tx, id, succeeded.slice(0, 1));

  const changed = [
    ...images.filter(lacksIn(await readyImages(tx, needs.images))).map((image) => `the image ${image.name}`),
    ...differences('default', defaults, now.defaults),
    ...differences('secret', secrets, now.secrets),
  ];
  return { ...status, images, changedSince: changed.length > 0 ? changed : undefined };
}

/** For a rollout that will start nothing more. The library then collects the contents that nothing else needs. */
export async function dropApproval(tx: Transaction, rolloutId: string): Promise<void> {
  await tx.query('delete from approvals where rollout_id = $1', [rolloutId]);
}
