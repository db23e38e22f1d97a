import { isDeepStrictEqual } from 'node:util';
import type { ApplyResult } from '../../contract/schema/apply.ts';
import type { Change } from '../../contract/schema/change.ts';
import { encryptedFields, maskUrls } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';
import type { Row } from './kind.ts';
import { reveal } from './private.ts';
import { ifReadable } from './readable.ts';

const MAX_NAMES = 50;

type Version = Pick<Row, 'labels' | 'spec' | 'secrets'>;
type Difference = [path: Path, before: unknown, after: unknown];

/** A list of plain values, such as name servers, reads best as one value. */
const hasFields = (value: unknown): boolean =>
  Array.isArray(value) ? value.some(isMapping) : isMapping(value) && Object.keys(value).length > 0;

function differences(before: unknown, after: unknown, path: Path): Difference[] {
  if (isDeepStrictEqual(before, after)) return [];
  const sides = [before, after].filter((side) => side !== undefined);
  const isList = sides.every(Array.isArray);
  if (!sides.some(hasFields) || !(isList || sides.every(isMapping))) return [[path, before, after]];
  const [was, now] = [before, after].map((side) => new Map(Object.entries(side ?? {})));
  return Object.keys({ ...Object(before), ...Object(after) }).flatMap((key) =>
    differences(was?.get(key), now?.get(key), [...path, isList ? Number(key) : key]),
  );
}

/** A preview says where user-data changes but not how, since it may end up in a CI log. */
function hiddenFields(kind: string, spec: unknown): Path[] {
  return kind === 'Hardware' ? encryptedFields(kind, spec) : ['cloudInit', 'params'].map((key) => [key, 'userData']);
}

function withMaskedUrls(value: unknown): unknown {
  if (typeof value === 'string') return maskUrls(value);
  return Array.isArray(value) ? value.map(withMaskedUrls) : value;
}

/** The write-only fields that hold another value now, which the mask in the spec does not show. */
function replacedSecrets(before: Version, after: Version): Path[] {
  return Object.keys(before.secrets)
    .filter((slot) => !slot.startsWith('private:'))
    .flatMap((slot) => {
      const [was = null, now] = [before, after].map(({ secrets }) => ifReadable(() => secrets[slot]));
      return differences(was, now, slot === 'bmcPassword' ? ['bmc', 'password'] : [slot]);
    })
    .flatMap(([path, was, now]) => (was !== undefined && now !== undefined ? [path] : []));
}

/** The old and new value of each field in which two versions of a record differ, with secrets masked. */
export function diffRecords(kind: string, before: Version | undefined, after: Version): Change[] {
  const [was, now] = [before, after].map((version) => version && reveal(version, { orMasked: true }));
  const hidden = [was, now].flatMap((spec) => hiddenFields(kind, spec)).map((path) => ['spec', ...path]);
  const overlaps = (a: Path, b: Path): boolean => a.every((key, at) => at >= b.length || key === b[at]);
  const found = [
    ...differences(before?.labels ?? {}, after.labels, ['metadata', 'labels']),
    ...differences(was, now, ['spec']),
  ];
  const changes = found.map(([path, ...values]): Change => {
    const isHidden = hidden.some((each) => overlaps(each, path));
    const [old, next] = values.map((value) => (isHidden && value !== undefined ? MASK : withMaskedUrls(value)));
    return { field: fieldName(path), old, new: next };
  });
  const secrets = (before ? replacedSecrets(before, after) : []).map((path) => fieldName(['spec', ...path]));
  return [
    ...changes,
    ...secrets
      .filter((field) => !changes.some((change) => change.field === field))
      .map((field) => ({ field, old: MASK, new: MASK })),
  ];
}

const listed = (names: string[]): string =>
  names.slice(0, MAX_NAMES).join(', ') + (names.length > MAX_NAMES ? ', ...' : '');

/** One warning for them all, since a site that rotates its passwords has one such field in every record. */
export function outdatedSecrets(all: { name: string; field: string }[]): string {
  const unique = (key: 'name' | 'field'): string[] => [...new Set(all.map((each) => each[key]))];
  const fields = unique('field').map((field) => `spec.${field}`);
  return `${listed(fields)} of ${listed(unique('name'))} was changed in another way, and is not set back to the file's`;
}

/** What a refused dry run would have done with its other records. */
export function outlook(items: ApplyResult['items']): string {
  const clauses = (['created', 'updated', 'unchanged'] as const).flatMap((result) => {
    const names = items.filter((item) => item.result === result).map(({ name }) => name);
    return names.length === 0
      ? []
      : `${names.length} would be ${result}${result === 'unchanged' ? '' : ` (${listed(names)})`}`;
  });
  return clauses.length > 0 ? `Of the other records, ${clauses.join(' and ')}` : '';
}
