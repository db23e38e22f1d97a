// What files last applied to each record, like kubectl's "last applied" annotation. It is in the table `applied`.
import { isDeepStrictEqual } from 'node:util';
import { asStored, idsOf, mapValues } from '../../contract/schema/collections.ts';
import type { Labels } from '../../contract/schema/record.ts';
import type { Queryable, Transaction } from '../db/database.ts';
import { ifReadable } from '../db/sealing.ts';
import { digestOfSecret, MAX_SECRET_HISTORY, type SecretHistory } from './write-only.ts';

/** What one source last applied to a record. These keys are stored. */
interface LastApplied {
  /** Tells the documents of one record apart: `OWN_FILE`, `EXPORT`, or a name that a file format chooses. */
  source: string;
  /** The name of its file, or for an export the `updatedAt` that it was printed with. */
  edition?: string;
  /** True for a spreadsheet's row, which cannot remove a field that a file of records also names. */
  yielding?: boolean;
  labels: Labels;
  spec?: unknown;
}

/** The source of records in Ingot's own format, from whichever file. */
export const OWN_FILE = 'file';
/** The source of what `get` or `export` printed. */
export const EXPORT = 'export';
/** The source of a write-only value that one command has set and another has replaced. */
const COMMAND = 'command';

export interface ApplyHistory {
  /** Oldest first. */
  documents: LastApplied[];
  secrets: SecretHistory;
}

interface HistoryRow {
  id: string;
  documents: LastApplied[];
  /** A migration stores values by field in place of `given`, because SQL cannot make a digest of an encrypted value. */
  secrets: { given?: SecretHistory; [field: string]: unknown };
}

function secretHistoryOf({ given, ...values }: HistoryRow['secrets']): SecretHistory {
  return given ?? mapValues(values, (value) => [{ source: '', digest: digestOfSecret(value) }]);
}

/** The caller has locked the records. */
export async function loadHistories(db: Queryable, ids: string[]): Promise<Map<string, ApplyHistory>> {
  const sql = 'select record_id as id, said as documents, secrets from applied where record_id = any($1)';
  const rows = ids.length > 0 ? await db.query<HistoryRow>(sql, [ids]) : [];
  return new Map(
    rows.map(({ id, documents, secrets }) => [
      id,
      { documents, secrets: ifReadable(() => secretHistoryOf(secrets)) ?? {} },
    ]),
  );
}

export interface HistoryChange {
  id: string;
  before: ApplyHistory | undefined;
  after: ApplyHistory;
}

/** Writes the histories that have changed, in one statement. */
export async function storeHistories(tx: Transaction, changes: HistoryChange[]): Promise<void> {
  const rows = changes
    .filter(({ before, after }) => !isDeepStrictEqual(before, asStored(after)))
    .map(({ id, before, after: { documents, secrets } }) => ({
      id,
      documents,
      // Unchanged secrets are not written again, so that no key is needed.
      secrets: isDeepStrictEqual(before?.secrets, asStored(secrets)) ? null : tx.seal({ given: secrets }),
    }));
  if (rows.length === 0) return;
  await tx.query(
    `insert into applied (record_id, said, secrets)
     select id, documents, coalesce(m.secrets, (select secrets from applied where record_id = m.id))
     from json_to_recordset($1) as m (id uuid, documents json, secrets json)
     on conflict (record_id) do update set (said, secrets) = (excluded.said, excluded.secrets)`,
    [JSON.stringify(rows)],
  );
}

/** Records write-only values that a command replaces, so that no file restores one. The caller locks the records. */
export async function recordReplacedSecrets(
  tx: Transaction,
  replacements: { id: string; field: string; before: unknown; after: unknown }[],
): Promise<void> {
  const histories = await loadHistories(tx, idsOf(replacements));
  const changes = replacements.flatMap(({ id, field, before: old, after: current }) => {
    const before = histories.get(id);
    // Without a history, the first value that a file gives counts as outdated anyway.
    if (!before) return [];
    const [digest, now] = [digestOfSecret(old), digestOfSecret(current)];
    const past = (before.secrets[field] ?? []).filter((each) => each.source !== COMMAND || each.digest !== now);
    const isKnown = digest === now || past.some((each) => each.digest === digest);
    const all = isKnown ? past : [...past, { source: COMMAND, digest }];
    // Keep the oldest values: they are the factory passwords, which a vendor's spreadsheet has.
    const secrets = { ...before.secrets, [field]: all.slice(0, MAX_SECRET_HISTORY) };
    return { id, before, after: { ...before, secrets } };
  });
  await storeHistories(tx, changes);
}

export async function deleteApplyHistory(tx: Transaction, ids: string[]): Promise<void> {
  if (ids.length > 0) await tx.query('delete from applied where record_id = any($1)', [ids]);
}
