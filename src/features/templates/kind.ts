import { refusal } from '../../contract/schema/errors.ts';
import {
  type StoredTemplateSpec,
  type TemplateRevision,
  type TemplateStatus,
  templateSchema,
} from '../../contract/schema/template.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import type { Origin } from '../../platform/records/files/origin.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { type MaskedSpec, unmaskSpec } from '../../platform/records/private.ts';
import { requireRow } from '../../platform/records/store.ts';
import { checkTemplate } from './check.ts';
import { formatNamed, type TemplateFormat } from './format.ts';

export type TemplateRow = Row<StoredTemplateSpec, TemplateStatus>;

type TemplateKind = Kind<StoredTemplateSpec, TemplateStatus, TemplateStatus>;

/** The kind for a server that also accepts templates in these formats. */
export const templateKindWith = (formats: TemplateFormat[]): TemplateKind => ({
  schema: templateSchema,
  table: 'templates',
  async admit({ tx, spec, origin, warn }) {
    const { problems, warnings } =
      'source' in spec
        ? formatNamed(formats, spec.format).check(spec.source, origin)
        : { problems: checkTemplate(spec), warnings: [] };
    warnings.forEach(warn);
    if (problems.length > 0) throw refusal('invalid', problems);
    const stored = async ({ id }: TemplateRow): Promise<void> => {
      await tx.query(
        `insert into template_revisions (template_id, revision, spec, secrets, origin)
         select id, revision, spec, secrets, $2 from templates where id = $1`,
        [id, JSON.stringify(origin)],
      );
    };
    return { spec, stored };
  },
});

export const templateKind: TemplateKind = templateKindWith([]);

/** Newest first. */
export async function listRevisions(db: Queryable, reference: string): Promise<TemplateRevision[]> {
  const { id } = await requireRow(db, templateKind, reference);
  const rows = await db.query<Pick<TemplateRow, 'revision' | 'created_at' | 'spec' | 'secrets'>>(
    'select revision, created_at, spec, secrets from template_revisions where template_id = $1 order by revision desc',
    [id],
  );
  return rows.map((row) => ({
    revision: row.revision,
    createdAt: row.created_at.toISOString(),
    spec: unmaskSpec(row, { orMasked: true }),
  }));
}

/** Also locks the revision against deletion until the transaction ends. */
export async function loadRevision(
  db: Queryable,
  template: TemplateRow,
  revision: number,
): Promise<{ spec: StoredTemplateSpec; origin: Origin }> {
  const [row] = await db.query<Pick<TemplateRow, 'spec' | 'secrets'> & { origin: Origin }>(
    'select spec, secrets, origin from template_revisions where template_id = $1 and revision = $2 for key share',
    [template.id, revision],
  );
  if (row) return { spec: unmaskSpec(row), origin: row.origin };
  const hint = `See them with: ingot template revisions ${template.name}`;
  throw refusal('invalid', [
    { field: 'spec.templateRevision', message: `${template.name} has no revision ${revision}`, hint },
  ]);
}

/** Undefined if the template, or that revision of it, is gone. */
export async function sourceOf(db: Queryable, id: string, revision: number): Promise<StoredTemplateSpec | undefined> {
  const sql = 'select spec, secrets from template_revisions where template_id = $1 and revision = $2';
  const [row] = await db.query<MaskedSpec<StoredTemplateSpec>>(sql, [id, revision]);
  return row && unmaskSpec(row);
}

/** By the template's id. */
export async function latestRevisions(db: Queryable, names: string[]): Promise<Map<string, number>> {
  const rows = await db.query<TemplateRow>('select id, revision from templates where name = any($1)', [names]);
  return new Map(rows.map(({ id, revision }) => [id, revision]));
}

/** Deletes a template's revisions except those that `kept` returns. `kept` runs after all of them are locked. */
export async function deleteRevisions(tx: Transaction, id: string, kept: () => Promise<number[]>): Promise<void> {
  await tx.query('select from template_revisions where template_id = $1 for update', [id]);
  await tx.query('delete from template_revisions where template_id = $1 and revision <> all($2)', [id, await kept()]);
}
