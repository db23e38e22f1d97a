import { refusal } from '../../contract/schema/errors.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { valueAt } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, type Path } from '../../contract/schema/validate.ts';

/** The paths of the texts that hold the mask. */
function masksIn(value: unknown, path: Path): Path[] {
  if (typeof value === 'string') return value.endsWith(MASK) ? [path] : [];
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, item]) => masksIn(item, [...path, Array.isArray(value) ? +key : key]));
}

/** A machine would boot with these as they stand. Parameters are checked where they are used. */
export function refuseMasks(spec: HardwareSpec, existing: HardwareSpec | undefined): void {
  const masks = [['tinkerbell'], ['netboot'], ['bmc', 'address']]
    .flatMap((path) => masksIn(valueAt(spec, path), path))
    // One that the stored record has too stands for a value whose key this replica lacks.
    .filter((path) => valueAt(existing, path) !== MASK);
  if (masks.length === 0) return;
  const problem = { message: 'is masked, and no value is stored', hint: 'Give the real value' };
  throw refusal(
    'invalid',
    masks.map((path) => ({ field: fieldName(['spec', ...path]), ...problem })),
  );
}
