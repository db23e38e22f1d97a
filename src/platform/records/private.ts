import { mapValues } from '../../contract/schema/collections.ts';
import {
  encryptedFields,
  hasEncryptedFields,
  maskUrls,
  specForViewer,
  valueAt,
  withValueAt,
} from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { isMapping, type Path } from '../../contract/schema/validate.ts';
import { ifReadable, pickSecrets, type SecretValues } from '../db/sealing.ts';
import type { Admission, Kind, Submission } from './kind.ts';

// A row's `spec` has the mask in place of each private field, and its `secrets` column has the value. So a row can be
// read, changed and written without the key, and whoever needs a real value calls `unmaskSpec`.

export const PRIVATE_SLOT = 'private:';
const slotOf = (path: Path): string => PRIVATE_SLOT + JSON.stringify(path);

export interface MaskedSpec<Spec> {
  spec: Spec;
  secrets: SecretValues;
}

/** The spec with its real values. Without the key it throws, unless `orMasked` says to leave the mask. */
export function unmaskSpec<Spec>({ spec, secrets }: MaskedSpec<Spec>, { orMasked = false } = {}): Spec {
  let revealed = spec;
  for (const slot of Object.keys(secrets).filter((name) => name.startsWith(PRIVATE_SLOT))) {
    const path: Path = JSON.parse(slot.slice(PRIVATE_SLOT.length));
    const read = (): unknown => secrets[slot];
    const value = valueAt(spec, path) === MASK ? (orMasked ? ifReadable(read) : read()) : undefined;
    if (value !== undefined) revealed = withValueAt(revealed, path, value);
  }
  return revealed;
}

/** Moves private fields from the spec to the secrets. A masked field keeps its value from `before`. */
export function maskSpec<Spec>(
  kind: string,
  { spec, secrets }: MaskedSpec<Spec>,
  before: SecretValues = secrets,
): MaskedSpec<Spec> {
  if (!hasEncryptedFields(kind)) return { spec, secrets };
  const fields = encryptedFields(kind, spec);
  const masked = new Set(fields.filter((path) => valueAt(spec, path) === MASK).map(slotOf));
  const given = fields.filter((path) => !masked.has(slotOf(path)));
  return {
    spec: given.reduce((hidden, path) => withValueAt(hidden, path, MASK), spec),
    secrets: pickSecrets(
      [secrets, (name) => !name.startsWith(PRIVATE_SLOT)],
      [before, (name) => masked.has(name)],
      [Object.fromEntries(given.map((path) => [slotOf(path), valueAt(spec, path)])), () => true],
    ),
  };
}

/** Replaces each mask in `given` by the `real` value. A mask may come from a row, or from what a viewer was `shown`. */
function unmask(given: unknown, real: unknown, shown: unknown): unknown {
  if (typeof given === 'string') {
    const isMask = given === MASK || (typeof shown === 'string' && given.includes(MASK) && given === maskUrls(shown));
    return isMask && real !== undefined ? real : given;
  }
  if (typeof real !== 'object' || real === null) return given;
  const inner = (value: unknown, key: string | number): unknown =>
    Object.hasOwn(real, key) ? unmask(value, Reflect.get(real, key), Reflect.get(Object(shown), key)) : value;
  if (Array.isArray(given)) return given.map(inner);
  if (!isMapping(given)) return given;
  return mapValues(given, inner);
}

/** Calls `kind.admit` with the real values, so that a kind need not know that some are stored encrypted. */
export async function admitUnmasked(
  kind: Kind,
  submission: Submission<unknown, unknown>,
): Promise<Admission<unknown, unknown>> {
  const name = kind.schema.kind;
  const stored = submission.existing;
  const existing = stored && { ...stored, spec: unmaskSpec(stored, { orMasked: true }) };
  const spec = existing ? unmask(submission.spec, existing.spec, specForViewer(name, existing.spec)) : submission.spec;
  const admission = (await kind.admit?.({ ...submission, spec, existing })) ?? { spec };
  if (!hasEncryptedFields(name)) return admission;
  const secrets = admission.secrets ?? stored?.secrets ?? {};
  return { ...admission, ...maskSpec(name, { spec: admission.spec, secrets }, stored?.secrets ?? {}) };
}
