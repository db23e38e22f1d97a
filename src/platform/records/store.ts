import { isDeepStrictEqual } from 'node:util';
import { asStored, idsOf } from '../../contract/schema/collections.ts';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import { projectOf, shortName } from '../../contract/schema/project-names.ts';
import { API_VERSION, type IngotRecord, type Page } from '../../contract/schema/record.ts';
import { closest } from '../../contract/schema/suggest.ts';
import { Parameters, type Queryable } from '../db/database.ts';
import { columnsOf, type Kind, type Row } from './kind.ts';
import { unmaskSpec } from './private.ts';
import { namesMeant, ownSql, visibleSql, whichProject } from './projects.ts';
import { parseSelector, selectorSql } from './selector.ts';

export function isUuid(text: string): boolean {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text);
}

interface Lookup {
  /** Lock the row until the transaction ends. */
  lock?: boolean;
  /** The field of the document that holds the reference. A missing record then makes the document invalid. */
  field?: string;
}

/** The rows with one of these full names or ids that the scope may read. With `lock` they stay locked until the transaction ends. */
export async function rowsWith<Spec, Stored>(
  db: Queryable,
  kind: Kind<Spec, unknown, Stored>,
  column: 'name' | 'id',
  values: unknown[],
  lock = false,
): Promise<Row<Spec, Stored>[]> {
  const { values: bound, bind } = new Parameters();
  const sql = `select ${columnsOf(kind)} from ${kind.table}
    where ${column} = any(${bind(values)}) and ${visibleSql(db.scope, kind, bind)}`;
  const rows = await db.query<Row<Spec, Stored>>(lock ? `${sql} order by id for no key update` : sql, bound);
  // A statement that waited for a lock shows other tables as they were before the wait, and `columns` may read one.
  return lock && kind.columns && rows.length > 0 ? rowsWith(db, kind, 'id', idsOf(rows)) : rows;
}

/** Finds a record by its name, its id, or another reference that the kind's `locate` knows. */
export async function findRow<Spec, Stored>(
  db: Queryable,
  kind: Kind<Spec, unknown, Stored>,
  reference: string,
  { lock }: Lookup = {},
): Promise<Row<Spec, Stored> | undefined> {
  const names = namesMeant(db.scope, kind, reference);
  // A lock must not fall on a record that another name hides.
  for (const some of lock ? names.map((name) => [name]) : [names]) {
    const rows = await rowsWith(db, kind, 'name', some, lock);
    const [named] = rows.sort((a, b) => names.indexOf(a.name) - names.indexOf(b.name));
    if (named) return named;
  }
  const id = isUuid(reference) ? reference : await kind.locate?.(db, reference);
  return id ? (await rowsWith(db, kind, 'id', [id], lock))[0] : undefined;
}

/** The next step after a reference that found nothing. It names only what the scope may read. */
async function hintFor(db: Queryable, kind: Kind, reference: string): Promise<string> {
  if (db.scope.project === undefined && kind.schema.inProjects) {
    const owners = await db.query<{ project: string }>(
      `select project_of(name) as project from ${kind.table} where name in (select name || '/' || $1 from projects)`,
      [reference],
    );
    if (owners.length > 0) return whichProject(owners.map(({ project }) => project));
  }
  const { values, bind } = new Parameters();
  const visible = visibleSql(db.scope, kind, bind);
  // A misspelling sorts near the intended name, and reading only those names is cheap in a large table.
  const sides = namesMeant(db.scope, kind, reference).flatMap((name) => [
    `(select name from ${kind.table} where name < ${bind(name)} and ${visible} order by name desc limit 200)`,
    `(select name from ${kind.table} where name > ${bind(name)} and ${visible} order by name limit 200)`,
  ]);
  const near = await db.query<{ name: string }>(sides.join(' union all '), values);
  const guess = closest(
    reference,
    near.map(({ name }) => (db.scope.project === undefined ? name : shortName(name))),
  );
  return guess ? `Did you mean "${guess}"?` : `See what there is with: ingot ${kind.schema.noun} list`;
}

export async function requireRow<Spec, Stored>(
  db: Queryable,
  kind: Kind<Spec, unknown, Stored>,
  reference: string,
  lookup: Lookup = {},
): Promise<Row<Spec, Stored>> {
  const { field } = lookup;
  const row = await findRow(db, kind, reference, lookup);
  if (row && field) requireUsable(db, kind, row, field);
  if (row) return row;
  const message = `there is no ${kind.schema.noun} "${reference}"`;
  throw refusal(field ? 'invalid' : 'not_found', [{ field, message, hint: await hintFor(db, kind, reference) }]);
}

/** What a reference in a spec means. Like `findRow`, except that the site's records refer to none of a project. */
export async function findReferred<Spec, Stored>(
  db: Queryable,
  kind: Kind<Spec, unknown, Stored>,
  reference: string,
): Promise<Row<Spec, Stored> | undefined> {
  const row = await findRow(db, kind, reference);
  return row && (projectOf(row.name) ?? db.scope.project) === db.scope.project ? row : undefined;
}

/** The name that a reference at `field` is stored as. It stays as it is if there is no such record yet. */
export async function storedReference(db: Queryable, kind: Kind, reference: string, field: string): Promise<string> {
  const row = await findRow(db, kind, reference);
  if (row) requireUsable(db, kind, row, field);
  return row ? shortName(row.name) : reference;
}

/** A record of the site cannot be made from a project's: that project's template would get the site's Secrets. */
export function requireUsable(db: Queryable, { schema }: Kind, { name }: Pick<Row, 'name'>, field: string): void {
  const project = projectOf(name);
  if (project === undefined || project === db.scope.project) return;
  const message = `the ${schema.noun} "${shortName(name)}" belongs to the project ${project}`;
  throw refusal('invalid', [{ field, message, hint: `To act in that project, add: --project ${project}` }]);
}

export async function toRecords<Spec, Status, Stored>(
  db: Queryable,
  kind: Kind<Spec, Status, Stored>,
  rows: Row<Spec, Stored>[],
): Promise<IngotRecord<Spec, Status>[]> {
  const statuses = rows.length > 0 ? await kind.statuses?.(db, rows) : [];
  return rows.map(({ id, name, labels, revision, spec, secrets, status, created_at, updated_at }, index) => ({
    apiVersion: API_VERSION,
    kind: kind.schema.kind,
    metadata: {
      name: shortName(name),
      project: projectOf(name),
      id,
      labels,
      revision,
      createdAt: created_at.toISOString(),
      updatedAt: updated_at.toISOString(),
    },
    spec: unmaskSpec({ spec, secrets }, { orMasked: true }),
    status: statuses?.[index] ?? (status as unknown as Status),
  }));
}

export async function getRecord<Spec, Status, Stored>(
  db: Queryable,
  kind: Kind<Spec, Status, Stored>,
  reference: string,
): Promise<IngotRecord<Spec, Status>> {
  const [record] = await toRecords(db, kind, [await requireRow(db, kind, reference)]);
  return record as IngotRecord<Spec, Status>;
}

/** For readers that go through a whole list. */
export const PAGE_SIZE = 500;

export interface ListQuery {
  selector?: string;
  filters?: Record<string, string | undefined>;
  ids?: string[];
  limit?: number;
  after?: string;
}

export async function listRecords<Spec, Status, Stored>(
  db: Queryable,
  kind: Kind<Spec, Status, Stored>,
  { selector, filters = {}, ids, limit = 100, after }: ListQuery,
): Promise<Page<IngotRecord<Spec, Status>>> {
  const { values, bind } = new Parameters();
  const conditions = [
    visibleSql(db.scope, kind, bind),
    ...(selector ? selectorSql(parseSelector(selector), bind) : []),
  ];
  for (const [name, filter] of Object.entries(kind.filters ?? {})) {
    const value = filters[name];
    if (value !== undefined) conditions.push(await filter.where(value, bind, db));
  }
  if (ids) conditions.push(`id = any(${bind(ids)})`);
  const [column, beyond, direction] = kind.newestFirst ? ['seq', '<', 'desc'] : ['name', '>', 'asc'];
  if (after !== undefined) {
    if (kind.newestFirst && !/^\d{1,18}$/.test(after))
      throw new IngotError('invalid', '`after` must be the `next` of a page');
    const isShortName = !kind.newestFirst && kind.schema.inProjects === 'own';
    conditions.push(`${column} ${beyond} ${bind(isShortName ? namesMeant(db.scope, kind, after)[0] : after)}`);
  }
  const rows = await db.query<Row<Spec, Stored> & { cursor: string }>(
    `select ${columnsOf(kind)}, ${column} as cursor from ${kind.table}
     where ${conditions.join(' and ')} order by ${column} ${direction} limit ${bind(limit + 1)}`,
    values,
  );
  const next = rows.length > limit ? rows[limit - 1]?.cursor : undefined;
  return { items: await toRecords(db, kind, rows.slice(0, limit)), next };
}

/** The scope's own records of this kind. With `newestFirst` the oldest is first, so that an apply restores their order. */
export function ownNames(db: Queryable, kind: Kind): Promise<Pick<Row, 'id' | 'name'>[]> {
  const { values, bind } = new Parameters();
  const order = kind.newestFirst ? 'seq' : 'name';
  return db.query(`select id, name from ${kind.table} where ${ownSql(db.scope, kind, bind)} order by ${order}`, values);
}

/** The scope's own records of these kinds, in the order of `ownNames`. */
export async function* allRecords(db: Queryable, kinds: Kind[]): AsyncGenerator<IngotRecord> {
  for (const kind of kinds) {
    const ids = idsOf(await ownNames(db, kind));
    while (ids.length > 0) {
      const { items } = await listRecords(db, kind, { ids: ids.splice(0, PAGE_SIZE), limit: PAGE_SIZE });
      yield* kind.newestFirst ? items.reverse() : items;
    }
  }
}

/** Whether two values would be stored alike. */
export const isSame = (a: object, b: object): boolean => isDeepStrictEqual(asStored(a), asStored(b));

/** Keeps other transactions from changing or deleting these records until this one ends. */
export async function shareLock(tx: Queryable, kind: Kind, names: string[]): Promise<void> {
  const meant = names.flatMap((name) => namesMeant(tx.scope, kind, name));
  if (meant.length > 0)
    await tx.query(`select from ${kind.table} where name = any($1) order by name for share`, [meant]);
}

/** A number that changes whenever a record with one of these full names or ids is added, changed or deleted. */
export async function revisionDigest(db: Queryable, kind: Kind, references: string[]): Promise<string> {
  const sql = `select coalesce(sum(hashtextextended(concat(id, revision), 0)), 0) as digest from ${kind.table}
    where name = any($1) or id = any($2)`;
  return (await db.query<{ digest: string }>(sql, [references, references.filter(isUuid)]))[0]?.digest ?? '';
}
