import type { Problem } from '../../contract/schema/errors.ts';
import type { Labels } from '../../contract/schema/record.ts';
import { asStored } from '../../contract/schema/stored.ts';
import { isMapping } from '../../contract/schema/validate.ts';
import type { NamedDocument } from './documents.ts';
import type { Origin } from './files/origin.ts';
import type { Row } from './kind.ts';
import { EXPORT, type Memory, OWN_FILE } from './memory.ts';
import { type Mapping, type MergeNotes, type MergeRules, merge, namedPart } from './merge.ts';
import { guardSecrets, type SecretSides } from './write-only.ts';

/** Each set of a spreadsheet's columns is a source, so there is no other bound on their number. */
const MAX_SOURCES = 16;

export interface MergedDocument {
  /** The whole record that results, not yet validated. */
  value: Mapping;
  origin: Origin;
  warnings: Problem[];
  /** The write-only fields whose stored value stays although the document gives another. */
  outdated: string[];
  /** What to remember once the record is stored with these values. */
  memory(stored: Pick<Row, 'labels' | 'spec'>): Memory | undefined;
}

/**
 * What `get` prints was the whole record at its revision, so a field that it lacks has been taken out. Without the
 * revision that cannot be told from a field that came later.
 */
function readingOf({ value, source }: NamedDocument, existing: Row | undefined, replace: boolean) {
  const { id, createdAt, revision } = isMapping(value.metadata) ? value.metadata : ({} as Mapping);
  const isExport = source === undefined && (id ?? createdAt ?? value.status ?? undefined) !== undefined;
  const isCopy = revision !== undefined && (replace || (isExport && (id ?? existing?.id) === existing?.id));
  let extent: SecretSides['extent'] = replace || isCopy ? 'record' : 'fields';
  if (isCopy && Number(revision) === existing?.revision) extent = 'current';
  return { extent, source: source ?? (isExport ? EXPORT : OWN_FILE) };
}

/** Whether a null stands at a field that merges. What a single value holds is its own business. */
function hasNull(rules: MergeRules | undefined, given: unknown): boolean {
  if (given === null) return true;
  if (!rules || rules.whole || typeof given !== 'object') return false;
  if (Array.isArray(given)) return given.some((item) => rules.list && hasNull(rules.list.item, item));
  return Object.entries(given).some(([key, field]) => hasNull(rules.fields?.[key] ?? rules.values ?? {}, field));
}

/** Whether a document is no new version of the record's file: it could not make the record, or is another file with a null. */
function isPatch({ kind, value: { metadata, spec } }: NamedDocument, isOtherFile: boolean): boolean {
  if (isOtherFile && (hasNull({}, Object(metadata).labels ?? {}) || hasNull(kind.merging, spec))) return true;
  return kind.merging !== undefined && !hasNull(kind.merging, spec) && !kind.schema.spec.safeParse(spec).success;
}

export interface MergeOptions {
  /** Each document stands for its whole record, as with PUT. */
  replace?: boolean;
  /** The documents are requests and not files, so no later document removes a field by leaving it out. */
  unremembered?: boolean;
}

/** Merges a document into its stored record, if it has one. No I/O. */
export function mergeDocument(
  document: NamedDocument,
  existing: Row | undefined,
  memory: Memory | undefined,
  { replace = false, unremembered = replace }: MergeOptions,
): MergedDocument {
  const { kind, name, yielding } = document;
  const reading = readingOf(document, existing, replace && !yielding && !document.partial);
  const { extent } = reading;
  const source = unremembered ? 'request' : reading.source;
  const others = memory?.said.filter((each) => each.source !== source) ?? [];
  const earlier = memory?.said.find((each) => each.source === source);
  const edition =
    source === EXPORT ? Object(document.value.metadata).updatedAt : document.origin.file?.split('/').at(-1);
  const isOther = earlier?.edition !== edition;
  const partial = document.partial || (source === OWN_FILE && earlier && isPatch(document, isOther));
  // Two exports are two files: one may name a field that came after the other was printed.
  const last = partial || (source === EXPORT && isOther) ? undefined : earlier;
  const spared = yielding ? others.filter((each) => !each.yielding && each.source !== EXPORT) : [];
  const sparedSpecs = spared.map((each) => each.spec);
  const fitted = document.fit?.(document.value, existing, { said: last?.spec, spared: sparedSpecs });
  const { value, origin } = fitted ?? document;
  const stored = { labels: existing?.labels, spec: fitted?.stored ?? existing?.spec };
  const said = extent === 'fields' ? last : existing;

  const notes: MergeNotes = { kept: [], stayed: [], removed: [], moved: {} };
  const metadata = isMapping(value.metadata) ? value.metadata : undefined;
  // `labels:` with nothing below it is what is left when the last label is taken out.
  const labels = merge(
    { values: { whole: true } },
    {
      given: metadata?.labels ?? {},
      stored: stored.labels,
      said: said?.labels,
      spared: spared.map((each) => each.labels),
    },
    ['metadata', 'labels'],
    notes,
  );
  const sides = { given: value.spec ?? (existing && {}), said: fitted?.said ?? said?.spec };
  const secrets =
    kind.writeOnly && guardSecrets(kind.writeOnly, { ...sides, existing, history: memory?.given, source, extent });
  const spec = kind.merging
    ? merge(kind.merging, { ...sides, ...secrets, stored: stored.spec, spared: sparedSpecs }, ['spec'], notes)
    : { value: value.spec, named: undefined };

  const stays = (why: string) => (field: string) => ({
    field,
    message: `stays in ${name} although it is left out${why}`,
    hint: `To remove it, give it the value ${document.headings ? '(remove)' : 'null'}`,
  });
  const stayed = [
    ...notes.kept.map(stays('')),
    ...notes.stayed.map(stays(', because part of it was set in another way')),
  ];
  const removed =
    source === OWN_FILE && notes.removed.length > 0
      ? [{ message: `${name} loses what its file no longer names: ${notes.removed.join(', ')}` }]
      : [];
  return {
    value: { ...value, ...(metadata && { metadata: { ...metadata, labels: labels.value } }), spec: spec.value },
    origin: stored.spec && kind.merging ? { ...origin, moved: notes.moved } : origin,
    warnings: [...(fitted?.warnings ?? []), ...stayed, ...removed],
    outdated: secrets?.outdated ?? [],
    memory(row) {
      const now = asStored({
        source,
        edition,
        yielding,
        labels: namedPart(row.labels, labels.named) as Labels,
        spec: spec.named && namedPart(row.spec, spec.named),
      });
      const saysNothing = now.spec === undefined && Object.keys(now.labels).length === 0;
      const all = unremembered || partial ? (memory?.said ?? []) : [...others, ...(saysNothing ? [] : [now])];
      // The oldest spreadsheet is forgotten first.
      const forgotten = all.length > MAX_SOURCES ? all.find((each) => each.yielding) : undefined;
      if (!memory && !secrets && all.length === 0) return undefined;
      return { said: all.filter((each) => each !== forgotten), given: secrets?.history ?? {} };
    },
  };
}
