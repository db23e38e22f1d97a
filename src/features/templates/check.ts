import { actionDefinitions } from '../../contract/protocol/actions/index.ts';
import { installer } from '../../contract/protocol/actions/installer.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { closest, didYouMean } from '../../contract/schema/suggest.ts';
import type { TemplateAction, TemplateSpec } from '../../contract/schema/template.ts';
import { fieldName, type Path } from '../../contract/schema/validate.ts';
import { hasExpression, referencesIn } from './expressions.ts';
import { checkOneFormat, firstBootFormatIn, seedMismatch } from './first-boot/formats.ts';
import { checkInput } from './inputs.ts';
import { checkDeclarations } from './parameters.ts';
import { actionsOf, FACTS } from './plan.ts';
import { ExpressionError, KEEP_BRACES, type Reference, ROOTS } from './syntax.ts';
import { mapTexts, textsOf, tryRender } from './values.ts';

const MACHINE_FIELDS = ['id', 'name', 'labels', 'firmware', 'disks', ...FACTS];

type Names = Record<string, string[]>;

function checkReference({ parts: [root, name, key], line }: Reference, names: Names): void {
  if (root === undefined) return;
  if (!ROOTS.includes(root)) {
    const owner = Object.keys(names).find((candidate) => names[candidate]?.includes(root));
    const guess = owner ? `${owner}.${root}` : closest(root, ROOTS);
    throw new ExpressionError(
      `"${root}" is not one of ${ROOTS.join(', ')}`,
      guess ? `Did you mean "${guess}"?` : KEEP_BRACES,
      line,
    );
  }
  if (root === 'secrets' && key === undefined)
    throw new ExpressionError('a secret must be named in full', 'Write secrets.NAME.KEY', line);
  const known = names[root];
  if (name === undefined || !known || known.includes(name)) return;
  const fault =
    {
      params: 'is not a declared parameter',
      outputs: 'is not an earlier action',
      installer: 'does not exist. Only the inputs of an installer action have installer.url',
    }[root] ?? 'does not exist';
  throw new ExpressionError(`${root}.${name} ${fault}`, didYouMean(name, known), line);
}

/** The problems of a template that depend on no machine and no parameter. */
export function checkTemplate(spec: TemplateSpec): Problem[] {
  const problems = checkDeclarations(spec.parameters ?? {});
  const earlier: string[] = [];
  const names: Names = {
    params: Object.keys(spec.parameters ?? {}),
    hardware: MACHINE_FIELDS,
    workflow: ['id', 'name'],
    outputs: earlier,
    installer: [],
    claim: ['id', 'name', 'index', 'providerId', 'members', 'peers', 'anyReady'],
  };

  const checkTexts = (value: unknown, at: Path, own = {}): { input: unknown; unrendered: Path[] } => {
    const unrendered: Path[] = [];
    const input = mapTexts(value, (text, path) => {
      if (hasExpression(text)) unrendered.push(path);
      const place = [...at, ...path];
      for (const reference of tryRender(place, problems, () => referencesIn(text)) ?? [])
        tryRender(place, problems, () => checkReference(reference, { ...names, ...own }));
      return text;
    });
    return { input, unrendered };
  };

  const checkAction = (action: TemplateAction, at: Path, taken: Set<string>): void => {
    const refuse = (key: string, message: string, hint?: string): void =>
      void problems.push({ field: fieldName([...at, key]), message, hint });
    if (taken.has(action.name)) refuse('name', `the task has two actions named "${action.name}"`);
    taken.add(action.name);
    checkTexts(action.if, [...at, 'if']);
    if (typeof action.if === 'string' && !hasExpression(action.if) && !/^(true|false|yes|no|0|1)$/i.test(action.if)) {
      refuse('if', 'is plain text, and so always true', `Write it as an expression: "{{${action.if}}}"`);
    }
    const own = action.uses === installer.name ? { installer: ['url'] } : {};
    const { input, unrendered } = checkTexts(action.with ?? {}, [...at, 'with'], own);
    const definition = actionDefinitions.get(action.uses);
    if (definition) problems.push(...(checkInput(definition, input, [...at, 'with'], unrendered).problems ?? []));
    else refuse('uses', `unknown action "${action.uses}"`, didYouMean(action.uses, actionDefinitions.keys()));
    const mismatch = seedMismatch(spec, action.uses);
    if (mismatch) refuse('uses', mismatch.message, mismatch.hint);
    for (const [index, cleanup] of action.onFailure?.entries() ?? [])
      checkAction(cleanup, [...at, 'onFailure', index], taken);
    earlier.push(action.name);
  };

  for (const [index, task] of spec.tasks.entries()) {
    if (spec.tasks.findIndex(({ name }) => name === task.name) !== index) {
      problems.push({ field: `spec.tasks[${index}].name`, message: `two tasks are named "${task.name}"` });
    }
    const taken = new Set<string>();
    for (const [at, action] of task.actions.entries())
      checkAction(action, ['spec', 'tasks', index, 'actions', at], taken);
  }
  const { field } = firstBootFormatIn(spec);
  checkTexts(spec[field], ['spec', field]);
  return [...problems, ...checkOneFormat(spec)];
}

/** Every text of the template that may hold expressions. */
export function templateTexts(spec: TemplateSpec): string[] {
  const actions = actionsOf(spec.tasks).map((action) => [action.if, action.with]);
  return textsOf([actions, spec[firstBootFormatIn(spec).field]]);
}
