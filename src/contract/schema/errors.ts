import { z } from 'zod';

export const problemSchema = z.object({
  message: z.string(),
  file: z.string().optional(),
  line: z.number().optional(),
  /** Such as `spec.interfaces[0].mac`. */
  field: z.string().optional(),
  /** The next step. */
  hint: z.string().optional(),
});
export type Problem = z.output<typeof problemSchema>;

/** Every error code, with its HTTP status. */
export const HTTP_STATUS = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  confirmation_required: 409,
  too_large: 413,
  rate_limited: 429,
  unavailable: 503,
  failed: 422,
  internal: 500,
};
export type ErrorCode = keyof typeof HTTP_STATUS;
export const errorCodes = Object.keys(HTTP_STATUS) as ErrorCode[];

export const errorSchema = z.object({
  code: z.enum(errorCodes),
  message: z.string(),
  problems: z.array(problemSchema),
});

/** Every failure that a user should read. Each transport maps `code` once; anything else thrown is a bug. */
export class IngotError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly problems: Problem[] = [],
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  toJSON(): z.output<typeof errorSchema> {
    return { code: this.code, message: this.message, problems: this.problems };
  }
}

/** One or more problems with the fields of a document; an apply adds the file and the lines. */
export function refusal(code: ErrorCode, problems: Problem[]): IngotError {
  const [first] = problems;
  return new IngotError(code, first && problems.length === 1 ? first.message : `${problems.length} problems`, problems);
}

export function formatProblem({ file, line, field, message, hint }: Problem): string {
  const place = file ? [file, line].filter(Boolean).join(':') : line && `line ${line}`;
  return [place, field, message].filter(Boolean).join(': ') + (hint ? `. ${hint}` : '');
}

export function formatError({ message, problems }: IngotError): string {
  const [first] = problems;
  if (first && problems.length === 1 && first.message === message) return formatProblem(first);
  return [message, ...problems.map((problem) => `  ${formatProblem(problem)}`)].join('\n');
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** Asks a person to agree to what each message says. The API takes `confirm` in the body, or for a DELETE in the query. */
export function needsConfirmation(what: string | string[]): IngotError {
  const hint = 'To confirm, pass --yes, or confirm=true to the API';
  return refusal(
    'confirmation_required',
    [what].flat().map((message) => ({ message, hint })),
  );
}
