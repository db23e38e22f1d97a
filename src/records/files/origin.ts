import type { Problem } from '../../schema/errors.ts';

/** Where a document came from. */
export interface Origin {
  file?: string;
  /** By field name; the document itself is at ''. */
  lines: Record<string, number>;
}

export interface SourceDocument {
  value: unknown;
  origin: Origin;
}

/** Adds the file and the line of the problem's field, or of the nearest field around it that the file has. */
export function place(problem: Problem, { file, lines }: Origin): Problem {
  if (problem.file !== undefined || problem.line !== undefined) return problem;
  let field = problem.field ?? '';
  while (field && !Object.hasOwn(lines, field))
    field = field.slice(0, Math.max(0, field.lastIndexOf('.'), field.lastIndexOf('[')));
  return { file, line: lines[field], ...problem };
}
