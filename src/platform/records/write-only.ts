import { createHash } from 'node:crypto';
import { valueAt, withValueAt } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';
import { ifReadable, type SecretValues } from '../db/sealing.ts';

// A stored password may be its only copy, and nobody can read it back. So a document sets one only if the document
// has changed it: the same old password never overwrites one that was changed in another way.

/** The fields of a kind's spec that hold the mask once they are stored. */
export interface WriteOnlyFields {
  /** Their paths in a spec, which may be unchecked. */
  paths(spec: unknown): Path[];
  /** The name of a field's value in the `secrets` column. */
  slot(path: Path): string;
  /** The field beside it that is changed along with it, as a user name is. */
  companion?: string;
  /** Whether Ingot makes up values itself. One of unknown origin is then taken for such a value. */
  setByIngot?: boolean;
  /** How to set one whatever was given before. */
  hint: string;
}

/** A value that a document gave. With no digest it is one from before there was a memory, and could be any. */
export interface GivenSecret {
  source: string;
  digest?: string;
  companion?: string;
}

/** By field, oldest first. */
export type GivenSecrets = Record<string, GivenSecret[]>;

export const MAX_REMEMBERED = 32;

export function digestOfSecret(value: unknown): string {
  const text = isMapping(value) ? JSON.stringify([value.secret, value.key]) : String(value);
  return createHash('sha256').update(text).digest('base64');
}

export interface SecretSides {
  given: unknown;
  said: unknown;
  existing: { spec: unknown; secrets: SecretValues } | undefined;
  /** Undefined for a record that no document is known to have made. */
  history: GivenSecrets | undefined;
  source: string;
  /** `record`: the document stands for the whole record. `current`: it was also made from the current revision. */
  extent: 'fields' | 'record' | 'current';
}

export interface GuardedSecrets {
  given: unknown;
  said: unknown;
  history: GivenSecrets;
  /** The fields whose stored value stays although the document gives another. */
  outdated: string[];
}

/** Takes out of a merge the outdated secrets of the document, and its right to remove those that it did not set. */
export function guardSecrets(fields: WriteOnlyFields, sides: SecretSides): GuardedSecrets {
  const { existing, source, extent } = sides;
  let { given, said } = sides;
  const present = new Set([existing?.spec, given].flatMap(fields.paths).map(fieldName));
  const history = Object.fromEntries(Object.entries(sides.history ?? {}).filter(([field]) => present.has(field)));
  const outdated: string[] = [];
  const companionOf = (path: Path): Path => [...path.slice(0, -1), fields.companion ?? ''];
  const stored = new Map<string, string>();

  for (const path of fields.paths(existing?.spec)) {
    const value = ifReadable(() => existing?.secrets[fields.slot(path)]);
    if (value === undefined) continue;
    const field = fieldName(path);
    const digest = digestOfSecret(value);
    stored.set(field, digest);
    if (!sides.history && fields.setByIngot) history[field] = [{ source: '' }];
    const past = history[field] ?? [];
    const isOwn =
      extent === 'fields'
        ? past.findLast((each) => each.source === source)?.digest === digest
        : extent === 'current' || !fields.setByIngot || past.some((each) => each.digest === digest);
    if (!isOwn && valueAt(said, path) !== undefined) said = withValueAt(said, path, undefined);
  }

  for (const path of fields.paths(given)) {
    const value = valueAt(given, path);
    if (value === undefined || value === null || value === MASK) continue;
    const field = fieldName(path);
    const [digest, current, past = []] = [digestOfSecret(value), stored.get(field), history[field]];
    const beside = fields.companion && valueAt(given, companionOf(path));
    const companion = beside === undefined || beside === null ? undefined : String(beside);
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
    history[field] = [...others, { source, digest, companion }].slice(-MAX_REMEMBERED);
  }
  return { given, said, history, outdated };
}
