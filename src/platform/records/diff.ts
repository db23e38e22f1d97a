import { isDeepStrictEqual } from 'node:util';
import type { ApplyResult } from '../../contract/schema/apply.ts';
import type { Change } from '../../contract/schema/change.ts';
import { unique } from '../../contract/schema/collections.ts';
import { listed } from '../../contract/schema/fleet.ts';
import { hiddenFields, maskUrls } from '../../contract/schema/private-fields.ts';
import { MASK } from '../../contract/schema/record.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';
import { ifReadable } from '../db/sealing.ts';
import type { Kind, Row } from './kind.ts';
import { PRIVATE_SLOT, unmaskSpec } from './private.ts';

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

function withMaskedUrls(value: unknown): unknown {
  if (typeof value === 'string') return maskUrls(value);
  return Array.isArray(value) ? value.map(withMaskedUrls) : value;
}

/** The write-only fields that hold another value now, which the masked spec does not show. */
function replacedSecrets({ writeOnly }: Kind, before: Version, after: Version): Path[] {
  const fields = new Map(writeOnly?.paths(before.spec).map((path) => [writeOnly.slot(path), path]));
  return Object.keys(before.secrets)
    .filter((slot) => !slot.startsWith(PRIVATE_SLOT))
    .flatMap((slot) => {
      const [was = null, now] = [before, after].map(({ secrets }) => ifReadable(() => secrets[slot]));
      return differences(was, now, fields.get(slot) ?? [slot]);
    })
    .flatMap(([path, was, now]) => (was !== undefined && now !== undefined ? [path] : []));
}

/** The old and new value of each field in which two versions of a record differ, with secrets masked. */
export function diffRecords(kind: Kind, before: Version | undefined, after: Version): Change[] {
  const [was, now] = [before, after].map((version) => version && unmaskSpec(version, { orMasked: true }));
  const hidden = [was, now].flatMap((spec) => hiddenFields(kind.schema.kind, spec)).map((path) => ['spec', ...path]);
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
  const secrets = (before ? replacedSecrets(kind, before, after) : []).map((path) => fieldName(['spec', ...path]));
  const unlisted = secrets.filter((field) => !changes.some((change) => change.field === field));
  return [...changes, ...unlisted.map((field) => ({ field, old: MASK, new: MASK }))];
}

/** One warning for all outdated secrets, since a site that rotates its passwords has one in every record. */
export function describeOutdated(all: { name: string; field: string }[]): string {
  const fields = unique(all.map(({ field }) => `spec.${field}`));
  const names = unique(all.map(({ name }) => name));
  return `${listed(fields)} of ${listed(names, 50)} was changed in another way, and is not set back to the file's`;
}

/** What a refused dry run would have done with its other records. */
export function describeOtherRecords(items: ApplyResult['items']): string {
  const clauses = (['created', 'updated', 'unchanged'] as const).flatMap((result) => {
    const names = items.filter((item) => item.result === result).map(({ name }) => name);
    const which = result === 'unchanged' ? '' : ` (${listed(names, 50)})`;
    return names.length === 0 ? [] : `${names.length} would be ${result}${which}`;
  });
  return clauses.length > 0 ? `Of the other records, ${clauses.join(' and ')}` : '';
}
