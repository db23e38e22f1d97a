import { IngotError, type Problem, refusal } from '../../../contract/schema/errors.ts';
import { closest } from '../../../contract/schema/suggest.ts';
import type { Review } from '../../../features/templates/index.ts';
import type { Origin } from '../../../platform/records/files/origin.ts';
import { TemplateError } from '../go/budget.ts';
import { execute } from '../go/execute.ts';
import { functions } from '../go/functions/index.ts';
import { MissingKey } from '../go/missing.ts';
import { type ParsedTemplate, parseTemplate } from '../go/parser.ts';
import type { Dict } from '../go/values.ts';
import { type ReadDocument, readDocument } from './document.ts';

/** In an Origin's lines: the line of the file before the template's first, if their lines correspond. */
export const TEXT_START = 'spec.source.text';

/** What every rendering is given. */
const ROOTS = /^([Hh]ardware|references|device_1)$/;

/** Where a template's lines are. Inside a quoted string they can only be counted from its start. */
function placeOf({ file, lines }: Origin): { file: string; offset: number } {
  const offset = lines[TEXT_START];
  return offset === undefined || !file
    ? { file: `the template's text${file ? ` in ${file}` : ''}`, offset: 0 }
    : { file, offset };
}

function placed<T>(origin: Origin, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    const { file, offset } = placeOf(origin);
    throw refusal('invalid', [{ file, line: offset + (error.line ?? 1), message: error.message, hint: error.hint }]);
  }
}

const parse = (source: string): ParsedTemplate => parseTemplate(source.replaceAll('\r\n', '\n'), functions);

/** Whether a template's text has this name, and not only as a part of another. */
export function mentions(source: string, name: string): boolean {
  const pieces = source.split(name);
  return pieces.slice(1).some((after, index) => !/^\w/.test(after) && !/\w$/.test(pieces[index]?.slice(-1) ?? ''));
}

/** A variable that the template has no use for, beside a like one that it did without: its default would be installed. */
function misspelling(source: string, data: Dict, asked: Set<string>): TemplateError | undefined {
  // `disk_a` and `disk_b` are siblings, and any two short names look alike.
  const stem = (name: string): string => name.replace(/\d+|_.$/g, '');
  const unused = [...data.keys()].filter((name) => !asked.has(name) && !ROOTS.test(name) && !mentions(source, name));
  for (const key of [...asked].filter((each) => each.length > 3 && !data.has(each)).slice(0, 200)) {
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

/** Tinkerbell's order of work: Go's templates over the whole text, then YAML, then its rules. */
export function renderDocument(source: string, origin: Origin, data: Dict): ReadDocument {
  const { text, lines } = placed(origin, () => {
    try {
      const rendered = execute(parse(source), functions, data);
      const flaw = rendered.flaw ?? misspelling(source, data, rendered.asked);
      if (flaw) throw flaw;
      return rendered;
    } catch (error) {
      if (!(error instanceof MissingKey) || error.holder !== data || error.hint) throw error;
      throw new TemplateError(
        error.message,
        error.line,
        `Give it with --param ${error.key}=VALUE, or in the hardwareMap`,
      );
    }
  });
  const { file, offset } = placeOf(origin);
  return readDocument(text, file, (line) => offset + (lines[line - 1] ?? lines.at(-1) ?? 1));
}

/** Until tink v0.10 these took (text, part). A constant in last place is the sign of that order. */
function oldArgumentOrders({ calls }: ParsedTemplate, origin: Origin): Problem[] {
  const { file, offset } = placeOf(origin);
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
    const template = placed(origin, () => parse(source));
    const data = stubData(template);
    if (data) renderDocument(source, origin, data);
    return { problems: [], warnings: oldArgumentOrders(template, origin) };
  } catch (error) {
    if (!(error instanceof IngotError)) throw error;
    return { problems: error.problems, warnings: [] };
  }
}
