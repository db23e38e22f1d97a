import type { Problem } from '../../../contract/schema/errors.ts';
import type { IngotRecord } from '../../../contract/schema/record.ts';

/** Where a document came from. */
export interface Origin {
  file?: string;
  /** By field name; the document itself is at ''. */
  lines: Record<string, number>;
  /** For a document that was converted: what the file itself calls a field. */
  fields?: Record<string, string>;
  /** For a document that was merged: by the field of each item of a list, its field in the document. */
  moved?: Record<string, string>;
}

/** The record that a document is about to be merged into. */
export type StoredRecord = Pick<IngotRecord, 'spec' | 'status'> & { labels: Record<string, string> };

/** The specs that a document's source, and the sources that it yields to, gave last time. */
export interface Past {
  said: unknown;
  spared: unknown[];
}

export interface Fitted {
  value: Record<string, unknown>;
  origin: Origin;
  /** The stored spec and what was last said of it, rearranged so that the document merges into them. */
  stored?: unknown;
  said?: unknown;
  warnings?: Problem[];
}

export interface SourceDocument {
  /** Undefined if there is only something to say. */
  value: unknown;
  origin: Origin;
  /** What reading or converting it has found. */
  problems?: Problem[];
  warnings?: Problem[];
  /** The id that it gets if it is new. */
  id?: string;
  /** For a row of a table: the table's headings. */
  headings?: string[];
  /** Under which name to remember what it says, apart from what a file of Ingot's own records says. */
  source?: string;
  /** It removes nothing by leaving it out, and what its source said before is still remembered. */
  partial?: boolean;
  /** Leaving a field out removes it only if no file of records names it too. */
  yielding?: boolean;
  /** For a format that cannot spell out a record's structure: puts `value` in terms of the stored one. It may refuse. */
  fit?(value: Record<string, unknown>, stored: StoredRecord | undefined, past: Past): Fitted;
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
