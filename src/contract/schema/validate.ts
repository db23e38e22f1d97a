import type { z } from 'zod';
import { asStored } from './collections.ts';
import { type Problem, refusal } from './errors.ts';
import { closest, didYouMean } from './suggest.ts';

export type Path = readonly PropertyKey[];

/** `spec.interfaces[0].mac` */
export function fieldName(path: Path): string {
  return path
    .map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`))
    .join('')
    .replace(/^\./, '');
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The field names that `schema` knows at `path`. */
function knownKeys(schema: z.core.$ZodType, path: Path): string[] {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const [key, ...rest] = path;
  if ('innerType' in def) return knownKeys(def.innerType, path);
  switch (def.type) {
    case 'pipe':
      return [...knownKeys(def.in, path), ...knownKeys(def.out, path)];
    case 'union':
      return def.options.flatMap((option) => knownKeys(option, path));
    case 'array':
      return knownKeys(def.element, rest);
    case 'record':
      return knownKeys(def.valueType, rest);
    case 'object': {
      if (key === undefined) return Object.keys(def.shape);
      const child = def.shape[String(key)];
      return child ? knownKeys(child, rest) : [];
    }
    default:
      return [];
  }
}

const TYPE_WORDS: Record<string, string> = {
  string: 'text',
  object: 'a mapping',
  record: 'a mapping',
  array: 'a list',
};

function typeWord(value: unknown): string {
  if (value === null) return 'empty';
  return TYPE_WORDS[Array.isArray(value) ? 'array' : typeof value] ?? `a ${typeof value}`;
}

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required';
  if (issue.code === 'invalid_type') {
    return `must be ${TYPE_WORDS[issue.expected] ?? `a ${issue.expected}`}, but is ${typeWord(issue.input)}`;
  }
  if (issue.code === 'invalid_value') return `${JSON.stringify(issue.input)} is not allowed here`;
  if (issue.code === 'too_small' && issue.origin === 'array' && issue.minimum === 1) return 'must not be empty';
  return undefined;
}

/** Of a union's branches, the one that the user meant: it got past the type check, with the fewest problems. */
function flatten(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== 'invalid_union') return [issue];
  const [likely] = issue.errors
    .filter((branch) => !branch.some(({ code, path }) => code === 'invalid_type' && path.length === 0))
    .sort((a, b) => a.length - b.length);
  return likely?.flatMap((inner) => flatten({ ...inner, path: [...issue.path, ...inner.path] })) ?? [issue];
}

export type Validated<T> = { value: T; problems?: undefined } | { value?: undefined; problems: Problem[] };

/** Parses `input`, or lists every problem in plain words. `at` is the path of `input` in its document. */
export function validate<T>(schema: z.ZodType<T>, input: unknown, at: Path = []): Validated<T> {
  const parsed = schema.safeParse(input, { error: plainMessage, reportInput: true });
  if (parsed.success) return { value: parsed.data };

  const field = (path: Path): string | undefined => fieldName([...at, ...path]) || undefined;
  const problems: Problem[] = [];
  const misspelt = new Set<string | undefined>();
  for (const issue of parsed.error.issues.flatMap(flatten)) {
    if (issue.code === 'unrecognized_keys') {
      const known = new Set(knownKeys(schema, issue.path));
      for (const key of issue.keys) {
        problems.push({ field: field([...issue.path, key]), message: 'unknown field', hint: didYouMean(key, known) });
        const meant = closest(key, known);
        if (meant) misspelt.add(field([...issue.path, meant]));
      }
    } else {
      const choices = issue.code === 'invalid_value' && issue.values.length > 1 ? issue.values.map(String) : [];
      const message = issue.code === 'invalid_key' ? (issue.issues[0] ?? issue).message : issue.message;
      problems.push({ field: field(issue.path), message, hint: didYouMean(String(issue.input ?? ''), choices) });
    }
  }
  return {
    problems: problems.filter((problem) => !(problem.message === 'is required' && misspelt.has(problem.field))),
  };
}

/** A copy of `input` with each misspelt field spelt right, and the other unknown ones left out. */
export function withKnownKeys(schema: z.ZodType, input: unknown): unknown {
  const copy = asStored(input);
  for (const issue of schema.safeParse(copy).error?.issues.flatMap(flatten) ?? []) {
    if (issue.code !== 'unrecognized_keys') continue;
    const parent = issue.path.reduce((value, key) => Object(value)[key], copy);
    // A schema may have rewritten a shorthand, so that the path leads nowhere.
    if (!isMapping(parent)) continue;
    for (const key of issue.keys) {
      const meant = closest(key, knownKeys(schema, issue.path));
      if (meant) parent[meant] ??= parent[key];
      delete parent[key];
    }
  }
  return copy;
}

export function parse<T>(schema: z.ZodType<T>, input: unknown, at: Path = []): T {
  const { value, problems } = validate(schema, input, at);
  if (problems) throw refusal('invalid', problems);
  return value;
}
