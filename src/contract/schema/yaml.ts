import {
  boolCoreTag,
  constructFromEvents,
  DUMP_SCHEMA,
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
import { asStored } from './collections.ts';
import { type IngotError, type Problem, refusal } from './errors.ts';
import { isPlain, isTyped, type Plain, withBooleans } from './plain-scalars.ts';
import { fieldName, isMapping } from './validate.ts';

const MAX_NODES = 5_000_000;
const MAX_CHARACTERS = 128 * 1024 * 1024;
const MAX_DEPTH = 100;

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

/** A prefix for each scalar that YAML 1.1 would not read as text. It is random, so that no file can contain it. */
const MARK = `${Math.random()}${Math.random()}:`;

const markingSchema = schema.withTags(
  defineScalarTag('!marked', {
    implicit: true,
    resolve: (source) => (isTyped(source) ? MARK + source : NOT_RESOLVED),
    identify: () => false,
  }),
);

// A scalar is written bare only if the first tag that would read it is its own.
const dumpSchema = FAILSAFE_SCHEMA.withTags(
  defineScalarTag<Plain>('!plain', {
    implicit: true,
    resolve: (source) => (isTyped(source) ? { $plain: source } : NOT_RESOLVED),
    identify: isPlain,
    represent: ({ $plain }: Plain) => $plain,
  }),
  ...DUMP_SCHEMA.tags,
);

/** Puts `Plain` scalars into the fields that need them. `marked` is the same document, read with marks. */
type PlainRule = (value: unknown, marked: unknown) => unknown;

const unmarked = (text: string): string => text.replace(MARK, '');

function withPlain(marked: unknown): unknown {
  if (typeof marked === 'string') return marked.startsWith(MARK) ? { $plain: unmarked(marked) } : marked;
  if (Array.isArray(marked)) return marked.map(withPlain);
  if (!isMapping(marked)) return marked;
  // Ingot reads a literal and a reference to a Secret itself, so their scalars stay text.
  const isOwn = /^(literal|key,secret)$/.test(Object.keys(marked).sort().join());
  return Object.fromEntries(
    Object.entries(marked).map(([key, item]) => [
      unmarked(key),
      isOwn && typeof item === 'string' ? unmarked(item) : withPlain(item),
    ]),
  );
}

/** A lone scalar is read as its parameter's type says. */
const inCollection: PlainRule = (value, marked) => (typeof value === 'object' ? withPlain(marked) : value);

/** Applies each rule to the field of its name, and `*` to every field or item. */
function within(rules: Record<string, PlainRule>): PlainRule {
  return (value, marked) => {
    if (typeof value !== 'object' || value === null) return value;
    const markedItems = new Map(Object.entries(Object(marked)).map(([key, item]) => [unmarked(key), item]));
    const entries = Object.entries(value).map(([key, item]) => {
      const rule = Object.hasOwn(rules, key) ? rules[key] : rules['*'];
      return [key, rule ? rule(item, markedItems.get(key)) : item];
    });
    return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
  };
}

const inParameters = within({ '*': inCollection });
const inSpec = within({
  cloudInit: within({ '*': (value, marked) => withBooleans(inCollection(value, marked)) }),
  parameters: within({ '*': within({ default: inCollection }) }),
  params: inParameters,
});
const inList = within({ '*': within({ spec: inSpec }) });
const inRecords: PlainRule = (value, marked) =>
  (Array.isArray(value) ? inList : within({ spec: inSpec, items: inList }))(value, marked);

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
    // Guessing a code page could silently corrupt a password or a script.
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

/** Refuses a YAML bomb. Aliases are cheap to load and expand only when the value is walked, so the walk is bounded. */
export function refuseYamlBomb(root: unknown, file?: string): void {
  let nodes = 0;
  let characters = 0;
  const walk = (value: unknown, depth: number): void => {
    if (typeof value === 'string') characters += value.length;
    if (++nodes > MAX_NODES || characters > MAX_CHARACTERS || depth > MAX_DEPTH) {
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
  // The parser may report a no-break space only some lines later.
  const noBreak = lines.findIndex((line) => /^ *(-|[\w.-]+:)?\u00a0/.test(line));
  if (/(:|-)\s+\{\{/.test(text)) problem.hint = 'Put quotes around a value that starts with {{';
  else if (/^ *\t/.test(text)) problem.hint = 'Indent with spaces, not tabs';
  else if (text.startsWith('```')) problem.hint = 'Remove the ``` lines around the text';
  else if (noBreak >= 0)
    Object.assign(problem, { line: noBreak + 1, hint: 'Replace the no-break spaces on this line with plain ones' });
  return refusal('invalid', [problem]);
}

function readDocuments(source: string, file: string | undefined, rule: PlainRule | undefined): YamlDocument[] {
  if (/^\s*\/[/*]/.test(source))
    throw refusal('invalid', [
      { file, line: 1, message: 'JSON has no comments', hint: 'Remove it, or start it with #' },
    ]);
  try {
    const events = parseEvents(source, { maxDepth: MAX_DEPTH });
    const lines = fieldLines(source, events);
    const values = constructFromEvents(events, { source, schema });
    refuseYamlBomb(values, file);
    const marked = rule ? constructFromEvents(events, { source, schema: markingSchema }) : [];
    return values
      .map((value, index) => ({ value: rule ? rule(value, marked[index]) : value, lines: lines[index] ?? {} }))
      .filter(({ value }) => value !== null && value !== '');
  } catch (error) {
    throw error instanceof YAMLException ? syntaxError(error, source, file) : error;
  }
}

/** The documents of a YAML or JSON text, without the empty ones. */
export function readYaml(source: string, file?: string): YamlDocument[] {
  // A large inventory has none of these words, and so is not read a second time.
  return readDocuments(source, file, /cloudInit|param/.test(source) ? inRecords : undefined);
}

/** The value of a list or map parameter. */
export function readParameter(source: string): unknown {
  return readDocuments(source, undefined, inCollection)[0]?.value;
}

export function readParameters(source: string, file?: string): Record<string, unknown> {
  return oneMapping(readDocuments(source, file, inParameters), file);
}

/** A text that holds one mapping. */
export function readYamlMapping(source: string, file?: string): Record<string, unknown> {
  return oneMapping(readDocuments(source, file, undefined), file);
}

function oneMapping([first, ...more]: YamlDocument[], file?: string): Record<string, unknown> {
  if (isMapping(first?.value) && more.length === 0) return first.value;
  throw refusal('invalid', [{ file, message: 'must hold one mapping of names to values' }]);
}

/** Quotes what a YAML 1.1 reader, such as cloud-init's, would take for something else: MACs, 0644, yes, dates. */
export function toYaml(value: unknown): string {
  return dump(asStored(value), { lineWidth: -1, schema: dumpSchema });
}
