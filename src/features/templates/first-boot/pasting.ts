import { isDeepStrictEqual } from 'node:util';
import { type RenderScope, renderText } from '../expressions.ts';
import { ExpressionError } from '../syntax.ts';

/**
 * A value pasted into YAML or JSON text must read back as that value, in its place. `json` and `indent` quote by
 * themselves. `structureOf` gives an Error for a text that it cannot read.
 */
export function checkPasting(
  source: string,
  scope: RenderScope,
  rendered: string,
  structureOf: (text: string) => unknown,
): void {
  const pasted: string[] = [];
  const outline = renderText(source, scope, (text, helper) =>
    /^(json|indent)$/.test(helper) || /^[\w./-]*$/.test(text) ? text : `ingot-value-${pasted.push(text) - 1}-end`,
  );
  const structure = structureOf(String(outline));
  if (pasted.length === 0 || structure instanceof Error) return;
  const filled = JSON.stringify(structure).replace(/ingot-value-(\d+)-end/g, (_, index) =>
    JSON.stringify(pasted[Number(index)] ?? '').slice(1, -1),
  );
  if (isDeepStrictEqual(JSON.parse(filled), structureOf(rendered))) return;
  throw new ExpressionError(
    'a value would change the structure of this YAML text',
    'Write the text as a mapping, or paste the value with {{json ...}}',
  );
}
