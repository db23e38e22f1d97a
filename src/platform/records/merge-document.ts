import { asStored } from '../../contract/schema/collections.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import type { Labels } from '../../contract/schema/record.ts';
import { isMapping } from '../../contract/schema/validate.ts';
import type { NamedDocument } from './documents.ts';
import type { Origin } from './files/origin.ts';
import { type ApplyHistory, EXPORT, OWN_FILE } from './history.ts';
import type { Row } from './kind.ts';
import { type Mapping, type MergeNotes, type MergeRules, merge, namedPart } from './merge.ts';
import { guardSecrets, type SecretInputs } from './write-only.ts';

/** Each set of spreadsheet columns is a source of its own, so without a limit a history could grow for ever. */
const MAX_SOURCES = 16;

export interface MergedDocument {
  /** The whole record that results, not yet validated. */
  value: Mapping;
  origin: Origin;
  warnings: Problem[];
  /** The write-only fields whose stored value stays although the document gives another. */
  outdated: string[];
  /** The record's history once it is stored with these values. */
  nextHistory(stored: Pick<Row, 'labels' | 'spec'>): ApplyHistory | undefined;
}

/**
 * Finds a document's source, and how much of its record it covers. What `get` prints is the whole record at one
 * revision, so a field that it lacks was removed on purpose. Without the revision, the field may have been added later.
 */
function classify({ value, source }: NamedDocument, existing: Row | undefined, replace: boolean) {
  const { id, createdAt, revision } = isMapping(value.metadata) ? value.metadata : ({} as Mapping);
  const isExport = source === undefined && (id ?? createdAt ?? value.status ?? undefined) !== undefined;
  const isCopy = revision !== undefined && (replace || (isExport && (id ?? existing?.id) === existing?.id));
  let extent: SecretInputs['extent'] = replace || isCopy ? 'record' : 'fields';
  if (isCopy && Number(revision) === existing?.revision) extent = 'current';
  return { extent, source: source ?? (isExport ? EXPORT : OWN_FILE) };
}

/** Whether a field that merges is set to null. A null inside a single value does not count. */
function hasNull(rules: MergeRules | undefined, given: unknown): boolean {
  if (given === null) return true;
  if (!rules || rules.whole || typeof given !== 'object') return false;
  if (Array.isArray(given)) return given.some((item) => rules.list && hasNull(rules.list.item, item));
  return Object.entries(given).some(([key, field]) => hasNull(rules.fields?.[key] ?? rules.values ?? {}, field));
}

/** A patch is not a new version of the record's file: it is incomplete, or it is another file and has a null. */
function isPatch({ kind, value: { metadata, spec } }: NamedDocument, isOtherFile: boolean): boolean {
  if (isOtherFile && (hasNull({}, Object(metadata).labels ?? {}) || hasNull(kind.merging, spec))) return true;
  return kind.merging !== undefined && !hasNull(kind.merging, spec) && !kind.schema.spec.safeParse(spec).success;
}

export interface MergeOptions {
  /** Each document is its whole record, as with PUT. */
  replace?: boolean;
  /** The documents are requests, not files. They stay out of the history, so no later file drops their fields. */
  noHistory?: boolean;
}

/** Merges a document into its stored record, if it has one. No I/O. */
export function mergeDocument(
  document: NamedDocument,
  existing: Row | undefined,
  history: ApplyHistory | undefined,
  { replace = false, noHistory = replace }: MergeOptions,
): MergedDocument {
  const { kind, name } = document;
  const isSheet = document.headings !== undefined;
  const { extent, source: ownSource } = classify(document, existing, replace && !isSheet && !document.partial);
  const source = noHistory ? 'request' : ownSource;
  const applied = history?.documents ?? [];
  const others = applied.filter((each) => each.source !== source);
  const earlier = applied.find((each) => each.source === source);
  const edition =
    source === EXPORT ? Object(document.value.metadata).updatedAt : document.origin.file?.split('/').at(-1);
  const isOtherFile = earlier?.edition !== edition;
  const partial = document.partial || (source === OWN_FILE && earlier && isPatch(document, isOtherFile));
  // Two exports count as two files, because one may have a field that was added after the other was printed.
  const last = partial || (source === EXPORT && isOtherFile) ? undefined : earlier;
  // A spreadsheet cannot remove a field that a file of records also names.
  const files = isSheet ? others.filter((each) => !each.yielding && each.source !== EXPORT) : [];
  const otherSources = files.map((each) => each.spec);
  const fitted = document.fit?.(document.value, existing, { lastApplied: last?.spec, otherSources });
  const { value, origin } = fitted ?? document;
  const stored = fitted?.stored ?? existing?.spec;
  const base = extent === 'fields' ? last : existing;

  const notes: MergeNotes = { kept: [], stayed: [], removed: [], moved: {} };
  const metadata = isMapping(value.metadata) ? value.metadata : undefined;
  const labelInputs = {
    // An empty `labels:` is what remains when the last label is removed from a file.
    given: metadata?.labels ?? {},
    stored: existing?.labels,
    lastApplied: base?.labels,
    otherSources: files.map((each) => each.labels),
  };
  const labels = merge({ values: { whole: true } }, labelInputs, ['metadata', 'labels'], notes);
  const inputs = { given: value.spec ?? (existing && {}), lastApplied: fitted?.lastApplied ?? base?.spec };
  const secrets =
    kind.writeOnly && guardSecrets(kind.writeOnly, { ...inputs, existing, history: history?.secrets, source, extent });
  const spec = kind.merging
    ? merge(kind.merging, { ...inputs, ...secrets, stored, otherSources }, ['spec'], notes)
    : { value: value.spec, named: undefined };

  const stays = (why: string) => (field: string) => ({
    field,
    message: `stays in ${name} although it is left out${why}`,
    hint: `To remove it, give it the value ${isSheet ? '(remove)' : 'null'}`,
  });
  const warnings: Problem[] = [
    ...(fitted?.warnings ?? []),
    ...notes.kept.map(stays('')),
    ...notes.stayed.map(stays(', because part of it was set in another way')),
  ];
  if (source === OWN_FILE && notes.removed.length > 0)
    warnings.push({ message: `${name} loses what its file no longer names: ${notes.removed.join(', ')}` });
  return {
    value: { ...value, ...(metadata && { metadata: { ...metadata, labels: labels.value } }), spec: spec.value },
    origin: stored && kind.merging ? { ...origin, moved: notes.moved } : origin,
    warnings,
    outdated: secrets?.outdated ?? [],
    nextHistory(row) {
      const now = asStored({
        source,
        edition,
        yielding: isSheet || undefined,
        labels: namedPart(row.labels, labels.named) as Labels,
        spec: spec.named && namedPart(row.spec, spec.named),
      });
      const isEmpty = now.spec === undefined && Object.keys(now.labels).length === 0;
      const all = noHistory || partial ? applied : [...others, ...(isEmpty ? [] : [now])];
      // The oldest spreadsheet is dropped first.
      const dropped = all.length > MAX_SOURCES ? all.find((each) => each.yielding) : undefined;
      if (!history && !secrets && all.length === 0) return undefined;
      return { documents: all.filter((each) => each !== dropped), secrets: secrets?.history ?? {} };
    },
  };
}
