import type { Installation } from '../../contract/schema/hardware.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { Parameters } from '../../platform/db/parameters.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { findRow } from '../../platform/records/store.ts';
import { labelCondition } from '../hardware/selection.ts';
import { needsOf, readyImages, sourceOf, type WorkToPlan } from '../jobs/needs.ts';
import { unmasked } from '../jobs/work.ts';
import { templateKind } from '../templates/kind.ts';
import type { Planning } from '../workflows/planning.ts';
import type { ClaimRow } from './status.ts';

type Claim = Pick<ClaimRow, 'id' | 'spec' | 'secrets'>;

/** What the claim's next workflow would be made from. */
export async function workOfClaim(db: Queryable, claim: Claim): Promise<WorkToPlan & { revision?: number }> {
  const { id, spec } = claim;
  const template = spec.template === undefined ? undefined : await findRow(db, templateKind, spec.template);
  const revision = spec.templateRevision ?? template?.revision;
  return {
    revision,
    source: template && (await sourceOf(db, template.id, revision ?? 0)),
    params: unmasked(spec.params, claim),
    machines() {
      const sql = new Parameters();
      const candidate = `claim_id is null and ${labelCondition(spec.selector, sql)}`;
      return db.query(
        `select ${ROW_COLUMNS} from hardware where claim_id = ${sql.bind(id)} or ${candidate}`,
        sql.values,
      );
    },
  };
}

/** A claim can live for years, so a later member gets today's template and images. This says so, if they differ. */
export async function howNewMembersDiffer(
  db: Queryable,
  planning: Planning,
  claim: Claim,
): Promise<string | undefined> {
  const { template } = claim.spec;
  const rows = await db.query<{ installed: Installation }>(
    "select status->'installed' as installed from hardware where claim_id = $1 and status->'installed'->>'template' = $2",
    [claim.id, template],
  );
  if (rows.length === 0) return undefined;
  const work = await workOfClaim(db, claim);
  const images = await readyImages(db, (await needsOf(db, planning, work)).images);
  const isCurrent = ({ imageDigest }: Installation): boolean => images.some(({ digest }) => digest === imageDigest);
  const news = [
    rows.some(({ installed }) => installed.templateRevision !== work.revision) &&
      `revision ${work.revision} of ${template}`,
    images.length > 0 &&
      !rows.every(({ installed }) => isCurrent(installed)) &&
      `today's content of ${images.map(({ name }) => name).join(', ')}`,
  ].filter(Boolean);
  return news.length > 0 ? `new members get ${news.join(' and ')}, which not all present members have` : undefined;
}
