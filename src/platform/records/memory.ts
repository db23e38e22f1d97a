import { isDeepStrictEqual } from 'node:util';
import type { Labels } from '../../contract/schema/record.ts';
import { asStored } from '../../contract/schema/stored.ts';
import type { Queryable, Transaction } from '../db/database.ts';
import { ifReadable } from '../db/sealing.ts';
import { digestOfSecret, type GivenSecrets, MAX_REMEMBERED } from './write-only.ts';

/** What a document last said of a record. `source` tells the documents of one record apart. */
export interface Said {
  source: string;
  /** The name of its file, or for an export the `updatedAt` that it was printed with. */
  edition?: string;
  yielding?: boolean;
  labels: Labels;
  spec?: unknown;
}

/** The source of records in Ingot's own format, from whichever file. */
export const OWN_FILE = 'file';
/** The source of what `get` or `export` printed. */
export const EXPORT = 'export';

export interface Memory {
  /** Oldest first. */
  said: Said[];
  given: GivenSecrets;
}

interface MemoryRow {
  record_id: string;
  said: Said[];
  /** The upgrade stored `bmcPassword`, as SQL cannot make a digest of an encrypted value. */
  secrets: { given?: GivenSecrets; bmcPassword?: string };
}

function givenSecrets({ given = {}, bmcPassword }: MemoryRow['secrets']): GivenSecrets {
  return bmcPassword ? { 'bmc.password': [{ source: '', digest: digestOfSecret(bmcPassword) }] } : given;
}

/** The caller has locked the records. */
export async function loadMemories(db: Queryable, ids: string[]): Promise<Map<string, Memory>> {
  if (ids.length === 0) return new Map();
  const rows = await db.query<MemoryRow>('select record_id, said, secrets from applied where record_id = any($1)', [
    ids,
  ]);
  return new Map(
    rows.map(({ record_id, said, secrets }) => [
      record_id,
      { said, given: ifReadable(() => givenSecrets(secrets)) ?? {} },
    ]),
  );
}

export interface MemoryChange {
  id: string;
  before: Memory | undefined;
  after: Memory;
}

/** Writes those that have changed, in one statement. */
export async function storeMemories(tx: Transaction, changes: MemoryChange[]): Promise<void> {
  const rows = changes
    .filter(({ before, after }) => !isDeepStrictEqual(before, asStored(after)))
    .map(({ id, before, after: { said, given } }) => ({
      id,
      said,
      // Left alone, they need no key.
      secrets: isDeepStrictEqual(before?.given, asStored(given)) ? null : tx.seal({ given }),
    }));
  if (rows.length === 0) return;
  await tx.query(
    `insert into applied (record_id, said, secrets)
     select id, said, coalesce(m.secrets, (select secrets from applied where record_id = m.id))
     from json_to_recordset($1) as m (id uuid, said json, secrets json)
     on conflict (record_id) do update set (said, secrets) = (excluded.said, excluded.secrets)`,
    [JSON.stringify(rows)],
  );
}

/** The source of a value that a command has set, and another has replaced. */
const COMMAND = 'command';

export interface Replacement {
  id: string;
  field: string;
  before: unknown;
  after: unknown;
}

/** Notes write-only values that a command replaces, so that no file puts one back. The caller has locked the records. */
export async function rememberReplaced(tx: Transaction, replacements: Replacement[]): Promise<void> {
  const memories = await loadMemories(
    tx,
    replacements.map(({ id }) => id),
  );
  // A record with no memory takes the first value that a file gives for an old one anyway.
  const changes = replacements.flatMap(({ id, field, before: old, after: current }) => {
    const before = memories.get(id);
    if (!before) return [];
    const [digest, now] = [digestOfSecret(old), digestOfSecret(current)];
    const past = (before.given[field] ?? []).filter((each) => each.source !== COMMAND || each.digest !== now);
    const isKnown = digest === now || past.some((each) => each.digest === digest);
    const all = isKnown ? past : [...past, { source: COMMAND, digest }];
    // The first values are the factory's, which a vendor's spreadsheet has.
    const given = { ...before.given, [field]: all.slice(0, MAX_REMEMBERED) };
    return { id, before, after: { ...before, given } };
  });
  await storeMemories(tx, changes);
}

export async function forgetMemories(tx: Transaction, ids: string[]): Promise<void> {
  await tx.query('delete from applied where record_id = any($1)', [ids]);
}
