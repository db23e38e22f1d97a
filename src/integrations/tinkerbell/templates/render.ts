import { IngotError, type Problem, refusal } from '../../../contract/schema/errors.ts';
import { closest } from '../../../contract/schema/suggest.ts';
import type { Review } from '../../../features/templates/index.ts';
import type { Origin } from '../../../platform/records/files/origin.ts';
import { TemplateError } from '../go/budget.ts';
import { execute } from '../go/execute.ts';
import { UnknownKey } from '../go/missing.ts';
import { type ParsedTemplate, parseTemplate } from '../go/parser.ts';
import type { Dict } from '../go/values.ts';
import { type ReadDocument, readDocument } from './document.ts';

/** A key of an Origin's lines: the line just before the template's text, if the file has that text line by line. */
export const TEXT_START = 'spec.source.text';

/** The names that every rendering is given. */
const ROOTS = /^([Hh]ardware|references|device_1)$/;

/** Where the template's text is. If it is a quoted string, its lines can only be counted from the start of the text. */
function positionOf({ file, lines }: Origin): { file: string; offset: number } {
  const offset = lines[TEXT_START];
  return offset === undefined || !file
    ? { file: `the template's text${file ? ` in ${file}` : ''}`, offset: 0 }
    : { file, offset };
}

function withPosition<T>(origin: Origin, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    const { file, offset } = positionOf(origin);
    throw refusal('invalid', [{ file, line: offset + (error.line ?? 1), message: error.message, hint: error.hint }]);
  }
}

const parse = (source: string): ParsedTemplate => parseTemplate(source.replaceAll('\r\n', '\n'));

/** Whether a template's text has this name, and not only as a part of another. */
export function mentions(source: string, name: string): boolean {
  const pieces = source.split(name);
  return pieces.slice(1).some((after, index) => !/^\w/.test(after) && !/\w$/.test(pieces[index]?.slice(-1) ?? ''));
}

/** Finds an unused variable that looks like a misspelling of an optional one, whose default would then be used. */
function misspelling(source: string, data: Dict, optionalKeys: Set<string>): TemplateError | undefined {
  // `disk_a` is not a misspelling of `disk_b`, and any two short names look alike.
  const stem = (name: string): string => name.replace(/\d+|_.$/g, '');
  const unused = [...data.keys()].filter(
    (name) => !optionalKeys.has(name) && !ROOTS.test(name) && !mentions(source, name),
  );
  for (const key of [...optionalKeys].filter((each) => each.length > 3 && !data.has(each)).slice(0, 200)) {
    const given = closest(
      key,
      unused.filter((name) => stem(name) !== stem(key) && Math.abs(name.length - key.length) < 3),
    );
    if (!given) continue;
    const line = source.slice(0, Math.max(0, source.indexOf(`"${key}"`))).split('\n').length;
    const message = `the template looks for "${key}", and has no use for the variable "${given}"`;
    return new TemplateError(message, line, 'Rename that variable, or leave it out');
  }
  return undefined;
}

/** Works in Tinkerbell's order: renders the whole text, parses it as YAML, then validates it. */
export function renderDocument(source: string, origin: Origin, data: Dict): ReadDocument {
  const { text, lines } = withPosition(origin, () => {
    try {
      const rendered = execute(parse(source), data);
      const error = rendered.missingError ?? misspelling(source, data, rendered.optionalKeys);
      if (error) throw error;
      return rendered;
    } catch (error) {
      if (error instanceof UnknownKey && error.container === data)
        error.hint ||= `Give it with --param ${error.key}=VALUE, or in the hardwareMap`;
      throw error;
    }
  });
  const { file, offset } = positionOf(origin);
  return readDocument(text, file, (line) => offset + (lines[line - 1] ?? lines.at(-1) ?? 1));
}

/** Until tink v0.10 these functions took (text, part). A constant as the last argument suggests that old order. */
function oldArgumentOrders({ calls }: ParsedTemplate, origin: Origin): Problem[] {
  const { file, offset } = positionOf(origin);
  return calls.flatMap(({ command: [head, first, second], piped }) => {
    if (head.type !== 'function' || !/^(contains|hasPrefix|hasSuffix)$/.test(head.name)) return [];
    if (piped || first?.type === 'constant' || second?.type !== 'constant') return [];
    const message = `${head.name} takes the part first and the text second, as it does since tink v0.11`;
    return { file, line: offset + head.line, message, hint: 'If this template is older, swap its arguments' };
  });
}

/** A template that needs only `.device_N` has the same shape for every machine, so all of it can be checked now. */
function stubData({ body }: ParsedTemplate): Dict | undefined {
  const data: Dict = new Map();
  for (const node of body.filter(({ type }) => type !== 'text')) {
    const [only, ...more] = node.type === 'action' ? node.pipeline.commands.flat() : [];
    const key = only?.type === 'dot' && more.length === 0 ? only.fields.join('.') : '';
    if (!/^device_\d+$/.test(key)) return undefined;
    data.set(key, '02:00:00:00:00:01');
  }
  return data;
}

export function checkSource(source: string, origin: Origin): Review {
  try {
    const template = withPosition(origin, () => parse(source));
    const data = stubData(template);
    if (data) renderDocument(source, origin, data);
    return { problems: [], warnings: oldArgumentOrders(template, origin) };
  } catch (error) {
    if (!(error instanceof IngotError)) throw error;
    return { problems: error.problems, warnings: [] };
  }
}
