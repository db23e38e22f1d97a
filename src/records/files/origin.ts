import type { Problem } from '../../schema/errors.ts';

/** Where a document came from. */
export interface Origin {
  file?: string;
  /** By field name; the document itself is at ''. */
  lines: Record<string, number>;
  /** For a document that was converted: what the file itself calls a field. */
  fields?: Record<string, string>;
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
}

/** Adds the file and the line of the problem's field, or of the nearest field around it that the file has. */
export function place(problem: Problem, { file, lines, fields }: Origin): Problem {
  if (problem.file !== undefined || problem.line !== undefined) return problem;
  let field = problem.field ?? '';
  while (field && !Object.hasOwn(lines, field))
    field = field.slice(0, Math.max(0, field.lastIndexOf('.'), field.lastIndexOf('[')));
  const own = fields && Object.hasOwn(fields, field) ? { field: fields[field] || undefined } : {};
  return { file, line: lines[field], ...problem, ...own };
}
