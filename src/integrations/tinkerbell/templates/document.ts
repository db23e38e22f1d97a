import { FAILSAFE_SCHEMA, loadAll, mergeTag, nullCoreTag, YAMLException } from 'js-yaml';
import { z } from 'zod';
import { integer } from '../../../contract/protocol/scalars.ts';
import { mapValues } from '../../../contract/schema/collections.ts';
import { IngotError, type Problem, refusal } from '../../../contract/schema/errors.ts';
import { fieldName, type Path, validate } from '../../../contract/schema/validate.ts';
import { readYaml } from '../../../contract/schema/yaml.ts';
import { type Origin, place } from '../../../platform/records/files/origin.ts';
import { assumed, unhonoured, unhonouredIn, unknownIn } from '../warnings.ts';

/** Every scalar is text, as Go reads one into a string: `0644`, `ON` and `True` stay as they were typed. */
const schema = FAILSAFE_SCHEMA.withTags(mergeTag, nullCoreTag);

const optional = <S extends z.ZodType>(type: S) => z.preprocess((value) => value ?? undefined, type.optional());
const word = z.preprocess((value) => value ?? '', z.string());
const name = z.string().regex(/^\P{Cc}{1,199}$/u, 'must be one line of 1 to 199 characters');
const seconds = optional(integer(0, 2 ** 53 - 1));
const shared = { volumes: optional(z.array(word)), environment: optional(z.record(z.string(), word)) };

const action = z.looseObject({
  name,
  image: z.string(),
  timeout: seconds,
  command: optional(z.array(word)),
  ...shared,
  pid: optional(z.string()),
  'on-timeout': optional(z.array(word)),
  'on-failure': optional(z.array(word)),
  namespaces: optional(z.looseObject({ network: optional(z.string()), pid: optional(z.string()) })),
});

const task = z.looseObject({
  name,
  worker: word.refine(Boolean, 'is empty'),
  ...shared,
  actions: optional(z.array(action).max(1000)),
});

const document = z.looseObject({
  version: optional(z.string()),
  name: optional(z.string()),
  id: optional(z.string()),
  global_timeout: seconds,
  tasks: z.array(task).min(1).max(1000),
});

export type TemplateDocument = z.output<typeof document>;
export type DocumentAction = z.output<typeof action>;

/** Each repair parses the text again, so the characters that are parsed are limited. */
const MAX_REPAIR_WORK = 4_000_000;

/** Go's YAML reader lets a quoted text or a [list] continue at any indentation. js-yaml follows the standard. */
function indentContinuations(text: string): string {
  const lines = text.split('\n');
  for (let spent = 0; spent < MAX_REPAIR_WORK; spent += lines.length * 40 + text.length) {
    try {
      loadAll(lines.join('\n'), { schema });
      return lines.join('\n');
    } catch (error) {
      if (!(error instanceof YAMLException) || error.reason !== 'deficient indentation' || !error.mark) break;
      lines[error.mark.line] = ' '.repeat(40) + lines[error.mark.line];
    }
  }
  return text;
}

function duplicateNames({ tasks }: TemplateDocument): Problem[] {
  const repeats = (items: { name: string }[], at: Path, what: string): Problem[] =>
    items.flatMap((item, index) =>
      items.findIndex((other) => other.name === item.name) < index
        ? { field: fieldName([...at, index, 'name']), message: `two ${what} are named "${item.name}"` }
        : [],
    );
  return [
    ...repeats(tasks, ['tasks'], 'tasks'),
    ...tasks.flatMap(({ actions = [] }, index) => repeats(actions, ['tasks', index, 'actions'], 'actions of the task')),
  ];
}

function warningsOf(read: TemplateDocument): Problem[] {
  const actions = read.tasks.flatMap(({ actions = [] }, index) =>
    actions.map((each, at) => ({ each, field: `tasks[${index}].actions[${at}]` })),
  );
  return [
    ...unknownIn(read, '', Object.keys(document.shape)),
    ...((read.version ?? '0.1') === '0.1' ? [] : [unhonoured('version', 'the template is read as version 0.1')]),
    ...unhonouredIn(read, '', { id: 'a record has an id of its own' }),
    ...(read.global_timeout ? [] : [assumed('global_timeout', 'the workflow may take 24 hours')]),
    ...read.tasks.flatMap((each, index) => unknownIn(each, `tasks[${index}]`, Object.keys(task.shape))),
    ...actions.flatMap(({ each, field }) => [
      ...unknownIn(each, field, Object.keys(action.shape)),
      ...unknownIn(each.namespaces, `${field}.namespaces`, ['network', 'pid']),
      ...(each.timeout ? [] : [assumed(`${field}.timeout`, 'the action may take an hour')]),
    ]),
  ];
}

export function refuseIfAny(problems: Problem[], origin: Origin): void {
  const placed = problems.map((problem) => place(problem, origin));
  if (placed.length > 0) throw refusal('invalid', placed);
}

export interface ReadDocument {
  document: TemplateDocument;
  origin: Origin;
  warnings: Problem[];
}

/** Reads a rendered template. `lineOf` gives the line of `file` that a rendered line came from. */
export function readDocument(rendered: string, file: string, lineOf: (line: number) => number): ReadDocument {
  const text = indentContinuations(rendered);
  let lines: Origin['lines'];
  try {
    lines = readYaml(text, file)[0]?.lines ?? {};
  } catch (error) {
    if (!(error instanceof IngotError)) throw error;
    const moved = (problem: Problem): Problem => ({
      ...problem,
      line: problem.line && lineOf(problem.line),
      message: `once rendered, this is ${problem.message}`,
    });
    throw refusal('invalid', error.problems.map(moved));
  }
  const origin = { file, lines: mapValues(lines, lineOf) };
  let first: unknown;
  try {
    first = loadAll(text, { schema }).find((value) => value !== null);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    throw refusal('invalid', [{ file, line: lineOf((error.mark?.line ?? 0) + 1), message: error.reason }]);
  }
  const { value, problems = [] } = validate(document, first ?? {});
  refuseIfAny(value ? duplicateNames(value) : problems, origin);
  const read = value as TemplateDocument;
  return { document: read, origin, warnings: warningsOf(read) };
}
