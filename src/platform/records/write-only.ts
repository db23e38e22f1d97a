import { createHash } from 'node:crypto';
import { valueAt, withValueAt } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';
import { ifReadable, type SecretValues } from '../db/sealing.ts';

// The stored password may be the only copy, and nobody can read it back. So a document sets a password only if the
// value in the document has changed: an old value never overwrites one that was set in another way.

/** The fields of a kind's spec that hold the mask once they are stored. */
export interface WriteOnlyFields {
  /** Their paths in a spec, which may be unchecked. */
  paths(spec: unknown): Path[];
  /** The name of a field's value in the `secrets` column. */
  slot(path: Path): string;
  /** A sibling field that changes together with the secret, such as a user name. */
  companion?: string;
  /** Whether Ingot also generates values. A stored value of unknown origin is then treated as a generated one. */
  setByIngot?: boolean;
  /** Tells the user how to set a value that an apply has ignored as outdated. */
  hint: string;
}

/** A value that a document gave. One with no digest is older than the history, and matches any value. */
interface GivenSecret {
  source: string;
  digest?: string;
  companion?: string;
}

/** By field, oldest first. */
export type SecretHistory = Record<string, GivenSecret[]>;

export const MAX_SECRET_HISTORY = 32;

export function digestOfSecret(value: unknown): string {
  const text = isMapping(value) ? JSON.stringify([value.secret, value.key]) : String(value);
  return createHash('sha256').update(text).digest('base64');
}

export interface SecretInputs {
  given: unknown;
  lastApplied: unknown;
  existing: { spec: unknown; secrets: SecretValues } | undefined;
  /** Undefined for a record that has no apply history. */
  history: SecretHistory | undefined;
  source: string;
  /** `record`: the document is the whole record. `current`: it was also made from the current revision. */
  extent: 'fields' | 'record' | 'current';
}

interface GuardedSecrets extends Pick<SecretInputs, 'given' | 'lastApplied'> {
  history: SecretHistory;
  /** The fields whose stored value stays although the document gives another. */
  outdated: string[];
}

/** Changes a merge's inputs so that a document neither sets an outdated secret nor removes another's secret. */
export function guardSecrets(fields: WriteOnlyFields, inputs: SecretInputs): GuardedSecrets {
  const { existing, source, extent } = inputs;
  let { given, lastApplied } = inputs;
  const inUse = new Set([existing?.spec, given].flatMap(fields.paths).map(fieldName));
  const history = Object.fromEntries(Object.entries(inputs.history ?? {}).filter(([field]) => inUse.has(field)));
  const outdated: string[] = [];
  const companionOf = (path: Path): Path => [...path.slice(0, -1), fields.companion ?? ''];
  const stored = new Map<string, string>();

  for (const path of fields.paths(existing?.spec)) {
    const value = ifReadable(() => existing?.secrets[fields.slot(path)]);
    if (value === undefined) continue;
    const field = fieldName(path);
    const digest = digestOfSecret(value);
    stored.set(field, digest);
    if (!inputs.history && fields.setByIngot) history[field] = [{ source: '' }];
    const past = history[field] ?? [];
    const isOwn =
      extent === 'fields'
        ? past.findLast((each) => each.source === source)?.digest === digest
        : extent === 'current' || !fields.setByIngot || past.some((each) => each.digest === digest);
    if (!isOwn && valueAt(lastApplied, path) !== undefined) lastApplied = withValueAt(lastApplied, path, undefined);
  }

  for (const path of fields.paths(given)) {
    const value = valueAt(given, path);
    if (value === undefined || value === null || value === MASK) continue;
    const field = fieldName(path);
    const [digest, current, past = []] = [digestOfSecret(value), stored.get(field), history[field]];
    const givenCompanion = fields.companion && valueAt(given, companionOf(path));
    const companion = givenCompanion === undefined || givenCompanion === null ? undefined : String(givenCompanion);
    const earlier = past.filter((each) => (each.digest ?? digest) === digest);
    const last = past.findLast((each) => each.source === source);
    // A file may go back from a value of its own to an earlier one, as when a commit is reverted.
    const isRevert = last && last.digest !== digest && past.some((each) => each.digest === current);
    if (extent !== 'current' && current && current !== digest && earlier.length > 0 && !isRevert) {
      outdated.push(field);
      given = withValueAt(given, path, MASK);
      if (companion && earlier.some((each) => (each.companion ?? companion) === companion))
        given = withValueAt(given, companionOf(path), valueAt(existing?.spec, companionOf(path)));
    }
    const others = past.filter((each) => each.digest && (each.source !== source || each.digest !== digest));
    history[field] = [...others, { source, digest, companion }].slice(-MAX_SECRET_HISTORY);
  }
  return { given, lastApplied, history, outdated };
}
