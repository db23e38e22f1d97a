import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { type Database, RunAgain, type Transaction } from '../db/database.ts';
import { sameSecrets } from '../db/sealing.ts';
import type { ApplyResult } from '../schema/apply.ts';
import { type ErrorCode, IngotError, type Problem, refusal } from '../schema/errors.ts';
import { asStored } from '../schema/stored.ts';
import { diffRecords, outlook } from './changes.ts';
import { type CheckedDocument, checkDocument, type Expectation } from './documents.ts';
import { addEvents } from './events.ts';
import type { FileFormat } from './files/format.ts';
import { type Origin, place, type SourceDocument } from './files/origin.ts';
import { type IdempotencyKey, once } from './idempotency.ts';
import { type Admission, type Kind, ROW_COLUMNS, type Row } from './kind.ts';
import { admitPrivately } from './private.ts';
import { requireRow } from './store.ts';
import { unstorableTexts } from './unstorable.ts';

export interface ApplyOptions extends Expectation {
  /** Refuse a record that exists (`create`) or one that does not (`update`). */
  only?: 'create' | 'update';
  dryRun?: boolean;
  /** Whether a person has confirmed what the documents may do to machines. */
  confirm?: boolean;
  actor?: string;
  idempotency?: IdempotencyKey;
  formats?: FileFormat[];
  /** Sees the stored records before the transaction ends. */
  inspect?(tx: Transaction, items: Applied[]): Promise<void>;
}

type Applied = ApplyResult['items'][number];

/** Carries a dry run's result out of the transaction that it rolls back. */
class DryRun extends Error {
  constructor(readonly result: ApplyResult) {
    super('dry run');
  }
}

/** Gathers what is wrong with a request, so that all of it is told at once. */
class Findings {
  readonly problems: Problem[] = [];
  readonly warnings: Problem[] = [];
  private readonly codes = new Set<ErrorCode>();

  refuse(code: ErrorCode, problems: Problem[], origin: Origin): void {
    this.codes.add(code);
    this.problems.push(...problems.map((problem) => place(problem, origin)));
  }

  async gather(origin: Origin, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      // An error with a cause came from PostgreSQL, and has ended the transaction.
      if (!(error instanceof IngotError) || error.cause) throw error;
      this.refuse(error.code, error.problems.length > 0 ? error.problems : [{ message: error.message }], origin);
    }
  }

  /** `others` is what a dry run says of the documents that are in order. */
  throwIfAny(others = ''): void {
    const [first] = this.codes;
    if (!first) return;
    // A client asks for a confirmation only when nothing else is wrong.
    const code = this.codes.has('invalid') ? 'invalid' : this.codes.has('conflict') ? 'conflict' : first;
    const error = refusal(
      code,
      this.problems.toSorted((a, b) => (a.file ?? '').localeCompare(b.file ?? '') || (a.line ?? 0) - (b.line ?? 0)),
    );
    if (this.problems.length > 1) error.message += '; nothing was stored';
    if (others) error.message = `${this.problems.length > 1 ? error.message : '1 problem'}. ${others}`;
    throw error;
  }
}

function isUnchanged(
  existing: Row,
  { labels }: CheckedDocument,
  { spec, secrets = existing.secrets }: Admission<unknown, unknown>,
): boolean {
  return (
    isDeepStrictEqual([existing.labels, existing.spec], asStored([labels, spec])) &&
    sameSecrets(existing.secrets, secrets)
  );
}

async function write(
  tx: Transaction,
  id: string,
  document: CheckedDocument,
  admission: Admission<unknown, unknown>,
  existing?: Row,
): Promise<Row> {
  const { kind, name, labels } = document;
  const fields = Object.entries({
    labels: JSON.stringify(labels),
    // An exported record keeps its revision in a new database, because exported workflows refer to it.
    revision: existing ? existing.revision + 1 : (document.revision ?? 1),
    spec: JSON.stringify(admission.spec),
    status: JSON.stringify(admission.status),
    secrets: admission.secrets && JSON.stringify(tx.seal(admission.secrets)),
    ...admission.columns,
  }).filter(([, value]) => value !== undefined);
  const columns = fields.map(([column]) => column).join(', ');
  const placeholders = fields.map((_, index) => `$${index + 3}`).join(', ');
  const sql = existing
    ? `update ${kind.table} set (updated_at, ${columns}) = (now(), ${placeholders}) where id = $1 and name = $2`
    : `insert into ${kind.table} (id, name, ${columns}) values ($1, $2, ${placeholders}) on conflict (name) do nothing`;
  const [row] = await tx.query<Row>(`${sql} returning ${ROW_COLUMNS}`, [id, name, ...fields.map(([, value]) => value)]);
  if (!row) throw new RunAgain();
  tx.changed(kind.schema.kind, id);
  return row;
}

async function applyKind(
  tx: Transaction,
  kind: Kind,
  documents: CheckedDocument[],
  options: ApplyOptions,
  findings: Findings,
): Promise<Applied[]> {
  const { noun } = kind.schema;
  const { actor } = options;
  const locked = await tx.query<Row>(
    `select ${ROW_COLUMNS} from ${kind.table} where name = any($1) order by id for no key update`,
    [documents.map(({ name }) => name)],
  );
  const rows = new Map(locked.map((row) => [row.name, row]));
  const applied: Applied[] = [];
  const afterwards: [Origin, string, () => Promise<void>][] = [];
  const report = ({ name, id, revision }: Row, result: Applied['result'], diff?: Applied['diff']): void => {
    const changes = result === 'updated' ? diff?.map(({ field }) => field) : undefined;
    applied.push({ kind: kind.schema.kind, name, id, revision, result, changes, diff });
  };

  for (const document of documents) {
    const { name, spec, status: exportedStatus, origin, revision } = document;
    await findings.gather(origin, async () => {
      const existing = rows.get(name);
      if (!existing && options.only === 'update') await requireRow(tx, kind, name);
      if (existing && options.only === 'create') {
        const hint = 'Choose another name, or change that one with: ingot apply -f FILE';
        throw refusal('conflict', [{ field: 'metadata.name', message: `${noun} "${name}" exists already`, hint }]);
      }
      const id = existing?.id ?? document.id ?? randomUUID();
      const warn = (problem: Problem): void => void findings.warnings.push(place(problem, origin));
      const admission = await admitPrivately(kind, {
        tx,
        id,
        name,
        spec,
        exportedStatus,
        existing,
        origin,
        actor,
        confirmed: options.confirm,
        warn,
      });
      if (existing && isUnchanged(existing, document, admission)) return report(existing, 'unchanged');
      if (existing && revision !== undefined && revision !== existing.revision) {
        const message = `${noun} "${name}" is at revision ${existing.revision}, not ${revision}`;
        throw refusal('conflict', [
          { field: 'metadata.revision', message, hint: 'Get it again, or leave the revision out to overwrite it' },
        ]);
      }
      if (existing) await kind.replacing?.(tx, existing);
      const row = await write(tx, id, document, admission, existing);
      report(
        row,
        existing ? 'updated' : 'created',
        options.dryRun ? diffRecords(kind.schema.kind, existing, row) : undefined,
      );
      afterwards.push([origin, row.id, async () => admission.stored?.(row)]);
    });
  }
  const changed = applied.filter(({ result }) => result !== 'unchanged');
  await addEvents(
    tx,
    changed.map(({ kind, id, name, result, revision }) => ({
      kind,
      recordId: id,
      name,
      type: result,
      message: result === 'created' ? result : `updated to revision ${revision}`,
    })),
  );
  const refused = new Set<string>();
  for (const [origin, id, stored] of afterwards) {
    const before = findings.problems.length;
    await findings.gather(origin, stored);
    if (findings.problems.length > before) refused.add(id);
  }
  const flawed = new Set(documents.filter((document) => document.flawed).map(({ name }) => name));
  return applied.filter(({ id, name }) => !refused.has(id) && !flawed.has(name));
}

function checkAll(
  documents: SourceDocument[],
  kinds: Kind[],
  options: ApplyOptions,
  findings: Findings,
): CheckedDocument[] {
  const checked = new Map<string, CheckedDocument>();
  for (const source of documents) {
    findings.warnings.push(...(source.warnings ?? []).map((warning) => place(warning, source.origin)));
    if (source.problems?.length) findings.refuse('invalid', source.problems, source.origin);
    if (source.problems?.length || source.value === undefined) continue;
    const { value, problems } = checkDocument(source, kinds, options);
    if (problems) findings.refuse('invalid', problems, source.origin);
    if (!value) continue;
    const key = `${value.kind.schema.noun} "${value.name}"`;
    if (checked.has(key))
      findings.refuse('invalid', [{ field: 'metadata.name', message: `${key} is defined twice` }], source.origin);
    else checked.set(key, value);
  }
  return [...checked.values()];
}

/** The last apply of a `queued` kind. A burst of them would otherwise hold every connection while it waits. */
let line: Promise<unknown> = Promise.resolve();

/** Stores all the documents or none. `kinds` is in the order of their references, so the documents' order is free. */
export async function applyDocuments(
  db: Database,
  kinds: Kind[],
  documents: SourceDocument[],
  options: ApplyOptions = {},
): Promise<ApplyResult> {
  const { dryRun = false, idempotency } = options;
  const applyAll = async (tx: Transaction): Promise<ApplyResult> => {
    const findings = new Findings();
    let records = documents;
    let items: Applied[] = [];
    for (const format of options.formats ?? []) {
      const converted = await format.convert?.(tx, records, { kind: options.kind?.schema.kind, name: options.name });
      records = converted?.documents ?? records;
      items = items.concat(converted?.items ?? []);
    }
    const checked = checkAll(records, kinds, options, findings);
    for (const kind of kinds) {
      const own = checked.filter((document) => document.kind === kind);
      if (own.length === 0 || (kind.dependent && findings.problems.length > 0)) continue;
      items = items.concat(await applyKind(tx, kind, own, options, findings));
    }
    findings.throwIfAny(dryRun ? outlook(items) : '');
    await options.inspect?.(tx, items);
    const result = { items, warnings: findings.warnings, dryRun };
    if (dryRun) throw new DryRun(result);
    return result;
  };
  const apply = (): Promise<ApplyResult> =>
    db
      .transaction((tx) => once(tx, idempotency, () => applyAll(tx)))
      .catch((error: unknown) => {
        if (error instanceof DryRun) return error.result;
        // This one came from PostgreSQL.
        if (!(error instanceof IngotError && error.code === 'invalid' && error.cause)) throw error;
        const places = unstorableTexts(documents, error.message);
        throw places.length > 0 ? refusal('invalid', places) : error;
      });
  const isGiven = (kind: Kind): boolean =>
    kind === options.kind || documents.some(({ value }) => Object(value).kind === kind.schema.kind);
  if (!kinds.some((kind) => kind.queued && isGiven(kind))) return apply();
  const result = line.then(apply);
  line = result.catch(() => undefined);
  return result;
}

/** Creates one record in the caller's transaction. After a refusal the caller must roll back, or to a savepoint. */
export async function applyInTransaction(
  tx: Transaction,
  kind: Kind,
  document: object,
  actor?: string,
): Promise<Applied> {
  const findings = new Findings();
  const options = { kind, only: 'create', generateName: true, actor } as const;
  const checked = checkAll([{ value: document, origin: { lines: {} } }], [kind], options, findings);
  const [applied] = await applyKind(tx, kind, checked, options, findings);
  findings.throwIfAny();
  return applied as Applied;
}
