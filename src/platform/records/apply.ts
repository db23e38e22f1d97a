import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { ApplyResult } from '../../contract/schema/apply.ts';
import { IngotError, type Problem, refusal } from '../../contract/schema/errors.ts';
import { asStored } from '../../contract/schema/stored.ts';
import type { Database, Transaction } from '../db/database.ts';
import { type IdempotencyKey, once } from '../db/idempotency.ts';
import { sameSecrets } from '../db/sealing.ts';
import { diffRecords, outdatedSecrets, outlook } from './diff.ts';
import {
  type CheckedDocument,
  checkDocument,
  type Expectation,
  type NamedDocument,
  nameDocument,
} from './documents.ts';
import { addEvents } from './events.ts';
import type { FileFormat } from './files/format.ts';
import type { Origin, SourceDocument } from './files/origin.ts';
import { Findings } from './findings.ts';
import { type Admission, columnsOf, type Kind, type Row } from './kind.ts';
import { loadMemories, type Memory, type MemoryChange, storeMemories } from './memory.ts';
import { type MergedDocument, type MergeOptions, mergeDocument } from './merge-document.ts';
import { admitPrivately } from './private.ts';
import { requireRow } from './store.ts';
import { unstorableTexts } from './unstorable.ts';
import { writeRow } from './write.ts';

export interface ApplyOptions extends Expectation, MergeOptions {
  /** Refuse a record that exists (`create`) or one that does not (`update`). */
  only?: 'create' | 'update';
  dryRun?: boolean;
  /** Whether a person has confirmed what the documents may do to machines. */
  confirm?: boolean;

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

interface Prepared {
  document: CheckedDocument;
  merged: MergedDocument;
  existing: Row | undefined;
  memory: Memory | undefined;
  isSheet: boolean;
}

/** Locks the records that the documents name, merges each document into its record, and validates the result. */
async function prepare(
  tx: Transaction,
  kind: Kind,
  documents: NamedDocument[],
  options: ApplyOptions,
  findings: Findings,
): Promise<Prepared[]> {
  const locked = await tx.query<Row>(
    `select ${columnsOf(kind)} from ${kind.table} where name = any($1) order by id for no key update`,
    [documents.map(({ name }) => name)],
  );
  const rows = new Map<string | undefined, Row>(locked.map((row) => [row.name, row]));
  const memories = await loadMemories(
    tx,
    locked.map(({ id }) => id),
  );
  const prepared: Prepared[] = [];
  for (const given of documents) {
    await findings.gather(given.origin, async () => {
      const existing = rows.get(given.name);
      const memory = existing && memories.get(existing.id);
      const merged = mergeDocument(given, options.only === 'create' ? undefined : existing, memory, options);
      const { value: document, problems } = checkDocument(given, merged);
      if (problems) findings.refuse('invalid', problems, merged.origin);
      for (const warning of merged.warnings) findings.warn(warning, merged.origin);
      if (document) prepared.push({ document, merged, existing, memory, isSheet: given.headings !== undefined });
    });
  }
  return prepared;
}

async function applyKind(
  tx: Transaction,
  kind: Kind,
  documents: NamedDocument[],
  options: ApplyOptions,
  findings: Findings,
): Promise<Applied[]> {
  const { noun } = kind.schema;

  const prepared = await prepare(tx, kind, documents, options, findings);
  if (kind.dependent && findings.problems.length > 0) return [];
  const memories: MemoryChange[] = [];
  const applied: Applied[] = [];
  const afterwards: [Origin, string, () => Promise<void>][] = [];
  const report = ({ name, id, revision }: Row, result: Applied['result'], diff?: Applied['diff']): void => {
    const changes = result === 'updated' ? diff?.map(({ field }) => field) : undefined;
    applied.push({ kind: kind.schema.kind, name, id, revision, result, changes, diff });
  };

  for (const { document, merged, existing, memory, isSheet } of prepared) {
    const { name, spec, status: exportedStatus, origin, revision } = document;
    await findings.gather(origin, async () => {
      if (!existing && options.only === 'update') await requireRow(tx, kind, name);
      if (existing && options.only === 'create') {
        const hint = 'Choose another name, or change that one with: ingot apply -f FILE';
        throw refusal('conflict', [{ field: 'metadata.name', message: `${noun} "${name}" exists already`, hint }]);
      }
      const id = existing?.id ?? document.id ?? randomUUID();
      const warn = (problem: Problem): void => findings.warn(problem, origin);
      const admission = await admitPrivately(kind, {
        tx,
        id,
        name,
        spec,
        exportedStatus,
        existing,
        origin,
        isSheet,
        confirmed: options.confirm,
        warn,
      });
      const after = merged.memory({ labels: document.labels, spec: admission.spec });
      if (after) memories.push({ id, before: memory, after });
      if (existing && isUnchanged(existing, document, admission)) return report(existing, 'unchanged');
      if (existing && revision !== undefined && revision !== existing.revision) {
        const message = `${noun} "${name}" is at revision ${existing.revision}, not ${revision}`;
        throw refusal('conflict', [
          { field: 'metadata.revision', message, hint: 'Get it again, or leave the revision out to overwrite it' },
        ]);
      }
      if (existing) await kind.replacing?.(tx, existing);
      const row = await writeRow(tx, kind, { ...document, id }, admission, existing);
      report(row, existing ? 'updated' : 'created', options.dryRun ? diffRecords(kind, existing, row) : undefined);
      afterwards.push([origin, row.id, async () => admission.stored?.(row)]);
    });
  }
  if (!options.dryRun && findings.problems.length === 0) await storeMemories(tx, memories);
  const outdated = prepared.flatMap(({ document, merged }) => merged.outdated.map((field) => ({ ...document, field })));
  if (outdated.length > 0) findings.warnings.push({ message: outdatedSecrets(outdated), hint: kind.writeOnly?.hint });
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
  const flawed = new Set(prepared.flatMap(({ document }) => (document.flawed ? document.name : [])));
  return applied.filter(({ id, name }) => !refused.has(id) && !flawed.has(name));
}

function nameAll(
  documents: SourceDocument[],
  kinds: Kind[],
  options: ApplyOptions,
  findings: Findings,
): NamedDocument[] {
  const seen = new Set<string>();
  return documents.flatMap((source) => {
    for (const warning of source.warnings ?? []) findings.warn(warning, source.origin);
    if (source.problems?.length) findings.refuse('invalid', source.problems, source.origin);
    if (source.problems?.length || source.value === undefined) return [];
    const { value, problems } = nameDocument(source, kinds, options);
    if (problems) findings.refuse('invalid', problems, source.origin);
    if (value?.name === undefined) return value ?? [];
    const key = `${value.kind.schema.noun} "${value.name}"`;
    const isRepeat = seen.has(key);
    if (isRepeat)
      findings.refuse('invalid', [{ field: 'metadata.name', message: `${key} is defined twice` }], source.origin);
    seen.add(key);
    return isRepeat ? [] : value;
  });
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
    const named = nameAll(records, kinds, options, findings);
    for (const kind of kinds) {
      const own = named.filter((document) => document.kind === kind);
      if (own.length > 0) items = items.concat(await applyKind(tx, kind, own, options, findings));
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
