import { IngotError, refusal } from '../../contract/schema/errors.ts';
import {
  type StoredTemplateSpec,
  type TemplateRevision,
  type TemplateStatus,
  templateSchema,
} from '../../contract/schema/template.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Origin } from '../../platform/records/files/origin.ts';
import type { Kind, Row } from '../../platform/records/kind.ts';
import { reveal } from '../../platform/records/private.ts';
import { checkTemplate } from './check.ts';
import { formatNamed, type TemplateFormat } from './format.ts';

export type TemplateRow = Row<StoredTemplateSpec, TemplateStatus>;

type TemplateKind = Kind<StoredTemplateSpec, TemplateStatus, TemplateStatus>;

/** The kind as a server applies it, which also takes templates in these formats. */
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
  async deleting(tx, { id, name }) {
    // Waits for workflows that are being created from it.
    await tx.query('select from template_revisions where template_id = $1 for update', [id]);
    const [user] = await tx.query<{ name: string }>(
      "select name from workflows where template_id = $1 and state in ('pending', 'running') limit 1",
      [id],
    );
    if (user)
      throw new IngotError('conflict', `the unfinished workflow ${user.name} uses ${name}. Wait for it, or cancel it`);
    await tx.query(
      `delete from template_revisions r where template_id = $1
       and not exists (select from workflows where template_id = $1 and template_revision = r.revision)`,
      [id],
    );
  },
});

export const templateKind: TemplateKind = templateKindWith([]);

/** Newest first. */
export async function listRevisions(db: Queryable, templateId: string): Promise<TemplateRevision[]> {
  const rows = await db.query<Pick<TemplateRow, 'revision' | 'created_at' | 'spec' | 'secrets'>>(
    'select revision, created_at, spec, secrets from template_revisions where template_id = $1 order by revision desc',
    [templateId],
  );
  return rows.map((row) => ({
    revision: row.revision,
    createdAt: row.created_at.toISOString(),
    spec: reveal(row, { orMasked: true }),
  }));
}

/** Holds the revision against deletion until the transaction ends. */
export async function loadRevision(
  db: Queryable,
  template: TemplateRow,
  revision: number,
): Promise<{ spec: StoredTemplateSpec; origin: Origin }> {
  const [row] = await db.query<Pick<TemplateRow, 'spec' | 'secrets'> & { origin: Origin }>(
    'select spec, secrets, origin from template_revisions where template_id = $1 and revision = $2 for key share',
    [template.id, revision],
  );
  if (row) return { spec: reveal(row), origin: row.origin };
  const hint = `See them with: ingot template revisions ${template.name}`;
  throw refusal('invalid', [
    { field: 'spec.templateRevision', message: `${template.name} has no revision ${revision}`, hint },
  ]);
}
