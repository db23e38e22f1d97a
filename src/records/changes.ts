import { isDeepStrictEqual } from 'node:util';
import { sameSecrets } from '../db/sealing.ts';
import type { ApplyResult } from '../schema/apply.ts';
import { fieldName, type Path } from '../schema/validate.ts';
import type { Row } from './kind.ts';

const MOST_NAMES = 50;

function differences(before: unknown, after: unknown, path: Path): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (typeof before !== 'object' || typeof after !== 'object' || !before || !after) return [fieldName(path)];
  return Object.keys({ ...before, ...after }).flatMap((key) =>
    differences(Reflect.get(before, key), Reflect.get(after, key), [...path, Array.isArray(after) ? Number(key) : key]),
  );
}

/** The names of the fields in which two revisions differ. */
export function changedFields(before: Row, after: Row): string[] {
  return [
    ...differences(before.labels, after.labels, ['metadata', 'labels']),
    ...differences(before.spec, after.spec, ['spec']),
    ...(sameSecrets(before.secrets, after.secrets) ? [] : ['a secret']),
  ];
}

/** What a refused dry run would have done with its other records. */
export function outlook(items: ApplyResult['items']): string {
  const clauses = (['created', 'updated', 'unchanged'] as const).flatMap((result) => {
    const names = items.filter((item) => item.result === result).map(({ name }) => name);
    const listed = names.slice(0, MOST_NAMES).join(', ') + (names.length > MOST_NAMES ? ', ...' : '');
    return names.length === 0
      ? []
      : `${names.length} would be ${result}${result === 'unchanged' ? '' : ` (${listed})`}`;
  });
  return clauses.length > 0 ? `Of the other records, ${clauses.join(' and ')}` : '';
}
