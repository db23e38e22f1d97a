import type { Problem } from '../../../contract/schema/errors.ts';
import type { IngotRecord } from '../../../contract/schema/record.ts';

/** Where a document came from. */
export interface Origin {
  file?: string;
  /** By field name; the document itself is at ''. */
  lines: Record<string, number>;
  /** For a document that was converted: what the file itself calls a field. */
  fields?: Record<string, string>;
  /** For a document that was merged: maps each item of a merged list to its place in the document. */
  moved?: Record<string, string>;
}

/** The record that a document is about to be merged into. */
export type StoredRecord = Pick<IngotRecord, 'spec' | 'status'> & { labels: Record<string, string> };

/** The spec that a document's source last applied, and the specs of the sources whose fields it cannot remove. */
export interface EarlierSpecs {
  lastApplied: unknown;
  otherSources: unknown[];
}

export interface Fitted {
  value: Record<string, unknown>;
  origin: Origin;
  /** The stored spec and the last applied one, rearranged so that the document merges into them. */
  stored?: unknown;
  lastApplied?: unknown;
  warnings?: Problem[];
}

export interface SourceDocument {
  /** Undefined if it only carries problems or warnings. */
  value: unknown;
  origin: Origin;
  /** What reading or converting it has found. */
  problems?: Problem[];
  warnings?: Problem[];
  /** The id that it gets if it is new. */
  id?: string;
  /** For a spreadsheet's row: the headings. A row cannot remove a field that a file of records also names. */
  headings?: string[];
  /** The name under which the apply history keeps it, apart from files of Ingot's own records. */
  source?: string;
  /** Leaving a field out never removes it, and the history of its source stays as it is. */
  partial?: boolean;
  /** For a format that cannot express a record's structure: adapts `value` to the stored record. It may refuse. */
  fit?(value: Record<string, unknown>, stored: StoredRecord | undefined, past: EarlierSpecs): Fitted;
}

/** Adds the file and the line of the problem's field, or of the nearest field around it that the file has. */
export function place(problem: Problem, { file, lines, fields, moved = {} }: Origin): Problem {
  if (problem.file !== undefined || problem.line !== undefined) return problem;
  let field = (problem.field ?? '').replace(/^.*?\[\d+\]/, (item) => moved[item] ?? item);
  const given = field ? { field } : {};
  while (field && !Object.hasOwn(lines, field))
    field = field.slice(0, Math.max(0, field.lastIndexOf('.'), field.lastIndexOf('[')));
  const own = fields && Object.hasOwn(fields, field) ? { field: fields[field] || undefined } : {};
  return { file, line: lines[field], ...problem, ...given, ...own };
}
