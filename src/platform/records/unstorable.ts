import type { Problem } from '../../contract/schema/errors.ts';
import { fieldName, type Path } from '../../contract/schema/validate.ts';
import { place, type SourceDocument } from './files/origin.ts';

// With the u flag, a surrogate matches only when it lacks its other half.
const UNSTORABLE = /[\0\p{Cs}]/u;

function* pathsIn(value: unknown, path: Path): Generator<Path> {
  if (typeof value === 'string' && UNSTORABLE.test(value)) yield path;
  if (typeof value !== 'object' || value === null) return;
  for (const [key, item] of Object.entries(value)) {
    if (UNSTORABLE.test(key)) yield path;
    else yield* pathsIn(item, [...path, Array.isArray(value) ? Number(key) : key]);
  }
}

/** The places of the texts that PostgreSQL may have refused. Its own error names no place. */
export function unstorableTexts(documents: SourceDocument[], message: string): Problem[] {
  return documents.flatMap(({ value, origin }) =>
    [...pathsIn(value, [])].map((path) => place({ field: fieldName(path) || undefined, message }, origin)),
  );
}
