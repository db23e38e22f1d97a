import {
  boolCoreTag,
  constructFromEvents,
  defineScalarTag,
  dump,
  EVENT_ID,
  type Event,
  FAILSAFE_SCHEMA,
  getScalarValue,
  mergeTag,
  NOT_RESOLVED,
  nullCoreTag,
  parseEvents,
  YAMLException,
} from 'js-yaml';
import { type IngotError, type Problem, refusal } from './errors.ts';
import { asStored } from './stored.ts';
import { fieldName, isMapping } from './validate.ts';

const MOST_NODES = 5_000_000;
const MOST_CHARACTERS = 128 * 1024 * 1024;
const DEEPEST = 100;

/** A number only where no spelling is lost: `0644`, `1.10` and a WWN stay text. */
const exactNumber = (tag: string, pattern: RegExp) =>
  defineScalarTag(`tag:yaml.org,2002:${tag}`, {
    implicit: true,
    resolve: (source) => (pattern.test(source) && String(Number(source)) === source ? Number(source) : NOT_RESOLVED),
    identify: () => false,
  });

const schema = FAILSAFE_SCHEMA.withTags(
  mergeTag,
  boolCoreTag,
  nullCoreTag,
  exactNumber('int', /^-?\d+$/),
  exactNumber('float', /^-?\d+\.\d+$/),
);

export interface YamlDocument {
  value: unknown;
  /** The line of each field; the document's own is at ''. */
  lines: Record<string, number>;
}

/** UTF-8 or UTF-16, with or without a byte-order mark, as Windows tools save them. */
export function decodeText(data: Uint8Array, file?: string): string {
  const [first, second] = data;
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  const encoding = littleEndian ? 'utf-16le' : bigEndian ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(data);
  } catch {
    // Guessing a code page could corrupt a password or a script without a word.
    const line = new TextDecoder(encoding).decode(data).split('\ufffd')[0]?.split('\n').length;
    throw refusal('invalid', [
      { file, line, message: `this is not valid ${encoding.toUpperCase()} text`, hint: 'Save the file as UTF-8' },
    ]);
  }
}

function fieldLines(source: string, events: Event[]): Record<string, number>[] {
  const documents: Record<string, number>[] = [];
  const open: { path: PropertyKey[]; type: number; count: number; key: string }[] = [];
  const lineBreak = /\r\n?|\n/g;
  let nextBreak = lineBreak.exec(source);
  let line = 1;
  for (const event of events) {
    if (event.type === EVENT_ID.POP) {
      open.pop();
    } else if (event.type === EVENT_ID.DOCUMENT) {
      documents.push(Object.create(null));
      open.push({ path: [], type: event.type, count: 0, key: '' });
    } else {
      const offset = 'start' in event ? event.start : 'valueStart' in event ? event.valueStart : event.anchorStart;
      for (; nextBreak && nextBreak.index < offset; nextBreak = lineBreak.exec(source)) line++;
      const parent = open.at(-1);
      const lines = documents.at(-1);
      if (!parent || !lines) continue;
      const index = parent.count++;
      const inMapping = parent.type === EVENT_ID.MAPPING;
      if (inMapping && index % 2 === 0) {
        // An unquoted {{x}} is a mapping whose key is a mapping. js-yaml refuses it too, but names line 1.
        if ('start' in event) YAMLException.throwAt(source, offset, 'a key must be a text');
        parent.key = event.type === EVENT_ID.SCALAR ? getScalarValue(source, event) : '?';
      }
      const path = parent.type === EVENT_ID.DOCUMENT ? [] : [...parent.path, inMapping ? parent.key : index];
      lines[fieldName(path)] ??= line;
      if ('start' in event) open.push({ path, type: event.type, count: 0, key: '' });
    }
  }
  return documents;
}

/** Aliases load at once and explode only when the value is walked, so the walk itself is bounded. */
export function refuseExplosion(root: unknown, file?: string): void {
  let nodes = 0;
  let characters = 0;
  const walk = (value: unknown, depth: number): void => {
    if (typeof value === 'string') characters += value.length;
    if (++nodes > MOST_NODES || characters > MOST_CHARACTERS || depth > DEEPEST) {
      throw refusal('too_large', [
        { file, message: 'this is too large or too deeply nested once its aliases are expanded' },
      ]);
    }
    if (typeof value === 'object' && value !== null) for (const child of Object.values(value)) walk(child, depth + 1);
  };
  walk(root, 0);
}

function syntaxError({ reason, mark }: YAMLException, source: string, file?: string): IngotError {
  const problem: Problem = { file, line: mark && mark.line + 1, message: `not valid YAML: ${reason}` };
  const lines = source.split(/\r\n?|\n/);
  const text = lines[mark?.line ?? -1] ?? '';
  // The parser may stumble only some lines after one of these.
  const noBreak = lines.findIndex((line) => /^ *(-|[\w.-]+:)?\u00a0/.test(line));
  if (/(:|-)\s+\{\{/.test(text)) problem.hint = 'Put quotes around a value that starts with {{';
  else if (/^ *\t/.test(text)) problem.hint = 'Indent with spaces, not tabs';
  else if (text.startsWith('```')) problem.hint = 'Remove the ``` lines around the text';
  else if (noBreak >= 0)
    Object.assign(problem, { line: noBreak + 1, hint: 'Replace the no-break spaces on this line with plain ones' });
  return refusal('invalid', [problem]);
}

/** The documents of a YAML or JSON text, without the empty ones. */
export function readYaml(source: string, file?: string): YamlDocument[] {
  if (/^\s*\/[/*]/.test(source))
    throw refusal('invalid', [
      { file, line: 1, message: 'JSON has no comments', hint: 'Remove it, or start it with #' },
    ]);
  try {
    const events = parseEvents(source, { maxDepth: DEEPEST });
    const lines = fieldLines(source, events);
    const values = constructFromEvents(events, { source, schema });
    refuseExplosion(values, file);
    return values
      .map((value, index) => ({ value, lines: lines[index] ?? {} }))
      .filter(({ value }) => value !== null && value !== '');
  } catch (error) {
    throw error instanceof YAMLException ? syntaxError(error, source, file) : error;
  }
}

/** A text that holds one mapping, such as a file of parameters. */
export function readYamlMapping(source: string, file?: string): Record<string, unknown> {
  const [first, ...more] = readYaml(source, file);
  if (isMapping(first?.value) && more.length === 0) return first.value;
  throw refusal('invalid', [{ file, message: 'must hold one mapping of names to values' }]);
}

/** Quotes what a YAML 1.1 reader, such as cloud-init's, would take for something else: MACs, 0644, yes, dates. */
export function toYaml(value: unknown): string {
  return dump(asStored(value), { lineWidth: -1 });
}
