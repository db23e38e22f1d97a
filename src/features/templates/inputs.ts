import type { ActionDefinition } from '../../contract/protocol/actions/definition.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { fieldName, type Path, type Validated, validate } from '../../contract/schema/validate.ts';
import { type RenderScope, renderText } from './expressions.ts';
import type { Step } from './plan.ts';
import { ExpressionError } from './syntax.ts';

/** In a preseed file, a backslash at the end of a line joins the next one to it. */
function keepOnOneLine(text: string, helper: string): string {
  if (helper === 'indent' || !/[\r\n]|\\\s*$/.test(text)) return text;
  throw new ExpressionError(
    'a value has a line break or ends in a backslash, which would change the lines of this file',
    'Insert it with trim or base64. If it is meant to add lines, write {{indent VALUE 0}}',
  );
}

/** Renders the text at `path` in an action's `with`. */
export function renderInput(definition: ActionDefinition, path: Path, source: string, scope: RenderScope): unknown {
  return renderText(source, scope, definition.lineInputs?.includes(String(path[0])) ? keepOnOneLine : undefined);
}

/** Checks an action's `with`. While the texts at `unrendered` still hold expressions, only certain problems count. */
export function checkInput(
  definition: ActionDefinition,
  input: unknown,
  at: Path,
  unrendered: Path[] = [],
): Validated<unknown> {
  let checked: Validated<unknown>;
  try {
    checked = validate(definition.input, input, at);
  } catch (error) {
    // A rule across fields can throw on a size or a duration that is still an expression.
    if (unrendered.length === 0 || !(error instanceof RangeError)) throw error;
    return { value: undefined };
  }
  if (unrendered.length === 0) return checked;
  const open = unrendered.map((path) => fieldName([...at, ...path]));
  const isCertain = ({ field = '', message }: Problem): boolean =>
    message === 'unknown field' || (message === 'is required' && !open.some((name) => field.startsWith(name)));
  const problems = checked.problems?.filter(isCertain) ?? [];
  return problems.length > 0 ? { problems } : { value: undefined };
}

/** A step's parsed input, unless part of it is known only at dispatch. */
export function knownInput({ definition, action }: Step): unknown {
  const unrendered = action.deferred.map(({ path }) => path);
  return checkInput(definition, action.with, [], unrendered).value;
}
