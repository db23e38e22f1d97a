import { IngotError, type Problem } from '../../contract/schema/errors.ts';
import { fieldName, isMapping, type Path } from '../../contract/schema/validate.ts';
import { ExpressionError } from './syntax.ts';

/** The text of `{literal: TEXT}`, which is never rendered. */
function literalText(value: unknown): string | undefined {
  return isMapping(value) && Object.keys(value).length === 1 && typeof value.literal === 'string'
    ? value.literal
    : undefined;
}

/** A copy of a parsed document with each text replaced. Keys stay as they are, so no value can change the structure. */
export function mapTexts(value: unknown, replace: (text: string, path: Path) => unknown, path: Path = []): unknown {
  if (typeof value === 'string') return replace(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapTexts(item, replace, [...path, index]));
  if (!isMapping(value)) return value;
  return (
    literalText(value) ??
    Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapTexts(item, replace, [...path, key])]))
  );
}

/** The texts of a parsed document that may hold expressions. */
export function textsOf(value: unknown): string[] {
  const texts: string[] = [];
  mapTexts(value, (text) => texts.push(text));
  return texts;
}

/** Runs `work` on the text at `path`; an error in its expressions becomes a problem. */
export function tryRender<T>(path: Path, problems: Problem[], work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    const where = error.line && error.line > 1 ? ` (line ${error.line} of the text)` : '';
    problems.push({ field: fieldName(path), message: error.message + where, hint: error.hint });
    return undefined;
  }
}

/** For `catch`: adds a refusal's problems to the list, so that all are reported at once. Throws any other error again. */
export const addProblemsTo =
  (problems: Problem[]) =>
  (error: unknown): undefined => {
    if (!(error instanceof IngotError) || error.problems.length === 0) throw error;
    problems.push(...error.problems);
  };
