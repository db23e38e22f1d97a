import Handlebars from 'handlebars';
import { LRUCache } from 'lru-cache';
import { messageOf } from '../../contract/schema/errors.ts';
import { asWritten, isPlain } from '../../contract/schema/plain-scalars.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import { helpers } from './helpers.ts';
import { ExpressionError, parseText, type Reference } from './syntax.ts';

const MAX_CHARACTERS = 8 * 1024 * 1024;
const MAX_ITERATIONS = 1_000_000;

/** What an expression can name. */
export type RenderScope = Record<string, unknown>;

/** Called for each value that goes into a text, with the helper that made it. Returns the text to insert. */
type Emit = (text: string, helper: string) => string;

interface Rendering {
  emit: Emit | undefined;
  /** Set when the text is one whole expression, whose value keeps its type. */
  whole: { value?: unknown } | undefined;
  characters: number;
  iterations: number;
}

interface CompiledText {
  references: Reference[];
  whole: boolean;
  render: Handlebars.TemplateDelegate;
}

class MissingValue extends Error {
  constructor(readonly line: number) {
    super('it has no value');
  }
}

/** What the texts of one template have cost so far. Rendering is synchronous, so one counter is enough. */
let total: { characters: number; iterations: number } | undefined;

/** Limits the total that `work` renders: many texts that are each within the limits could still stall the server. */
export function withinBudget<T>(work: () => T): T {
  total = { characters: 0, iterations: 0 };
  try {
    return work();
  } finally {
    total = undefined;
  }
}

function chargeTemplate(characters: number, iterations: number): void {
  if (!total) return;
  total.characters += characters;
  total.iterations += iterations;
  if (total.characters > 8 * MAX_CHARACTERS || total.iterations > 2 * MAX_ITERATIONS)
    throw new ExpressionError('the template as a whole renders more than 64 MiB, or loops more than two million times');
}

const engine = Handlebars.create();
const lineOf = (options: Handlebars.HelperOptions): number => (options as unknown as hbs.AST.Node).loc.start.line;

function chargeText(rendering: Rendering, characters: number, iterations: number): void {
  chargeTemplate(characters, iterations);
  rendering.characters += characters;
  rendering.iterations += iterations;
  if (rendering.characters > MAX_CHARACTERS || rendering.iterations > MAX_ITERATIONS) {
    throw new ExpressionError('renders more than 8 MiB, or loops more than a million times');
  }
}

for (const [name, { apply, lenient }] of Object.entries(helpers)) {
  engine.registerHelper(name, (...args: unknown[]) => {
    const line = lineOf(args.pop() as Handlebars.HelperOptions);
    // Strict mode does not check a helper's arguments.
    if (!lenient && args.includes(undefined)) throw new MissingValue(line);
    try {
      const value = apply(...args);
      // Nested calls can double a text at each level.
      if (typeof value === 'string' && value.length > MAX_CHARACTERS) throw new Error('renders more than 8 MiB');
      chargeTemplate(typeof value === 'string' ? value.length : 0, 0);
      return value;
    } catch (error) {
      if (error instanceof ExpressionError) throw error;
      throw new ExpressionError(`${name} ${messageOf(error)}`, undefined, line);
    }
  });
}

const { each } = engine.helpers;
engine.registerHelper('each', function (this: unknown, list: unknown, options: Handlebars.HelperOptions) {
  if (list === undefined) throw new MissingValue(lineOf(options));
  const rendering: Rendering = options.data.rendering;
  const fn: Handlebars.TemplateDelegate = (item, runtime) => {
    const before = rendering.characters;
    const text = options.fn(item, runtime);
    chargeText(rendering, before + text.length - rendering.characters, 1);
    return text;
  };
  return each?.call(this, list, { ...options, fn });
});

engine.registerHelper('$emit', (value: unknown, helper: string, options: Handlebars.HelperOptions) => {
  const rendering: Rendering = options.data.rendering;
  const line = lineOf(options);
  if (value === undefined) throw new MissingValue(line);
  if (rendering.whole) {
    rendering.whole.value = value;
    return '';
  }
  if (typeof value === 'object' && value !== null && !isPlain(value))
    throw new ExpressionError('a list or a mapping cannot stand inside a text', 'Use join, json or #each', line);
  const text = String(asWritten(value) ?? '');
  chargeText(rendering, text.length, 0);
  return rendering.emit?.(text, helper) ?? text;
});

/** Turns each `{{X}}` into `{{$emit X}}`, so that one place sees every value. */
function routeThroughEmit(program: hbs.AST.Program | undefined): void {
  for (const statement of program?.body ?? []) {
    if (statement.type === 'BlockStatement') {
      routeThroughEmit((statement as hbs.AST.BlockStatement).program);
      routeThroughEmit((statement as hbs.AST.BlockStatement).inverse);
    } else if (statement.type === 'MustacheStatement') {
      const { path, params, loc } = statement as hbs.AST.MustacheStatement;
      const helper = params.length > 0 ? (path as hbs.AST.PathExpression).original : '';
      Object.assign(statement, {
        path: { type: 'PathExpression', data: false, depth: 0, parts: ['$emit'], original: '$emit', loc },
        params: [
          helper ? { type: 'SubExpression', path, params, loc } : path,
          { type: 'StringLiteral', value: helper, original: helper, loc },
        ],
      });
    }
  }
}

const compiled = new LRUCache<string, CompiledText>({
  maxSize: 16 * 1024 * 1024,
  sizeCalculation: (_, source) => source.length + 1000,
  memoMethod: (source) => {
    const { ast, references } = parseText(source);
    routeThroughEmit(ast);
    const whole = ast.body.length === 1 && ast.body[0]?.type === 'MustacheStatement';
    return { references, whole, render: engine.compile(ast, { noEscape: true }) };
  },
});

export function hasExpression(source: string): boolean {
  return source.includes('{{');
}

export function referencesIn(source: string): Reference[] {
  return hasExpression(source) ? compiled.memo(source).references : [];
}

/** An error that names the first part of the path that has no value, if there is one. */
function unresolved({ parts, line }: Reference, scope: RenderScope): ExpressionError | undefined {
  let value: unknown = scope;
  for (const [index, part] of parts.entries()) {
    const holder: Record<string, unknown> = Object(value);
    value = Object.hasOwn(holder, part) ? holder[part] : undefined;
    if (value !== undefined) continue;
    const known = Object.keys(holder).filter((key) => holder[key] !== undefined);
    return new ExpressionError(`${parts.slice(0, index + 1).join('.')} has no value`, didYouMean(part, known), line);
  }
  return undefined;
}

/** Strict: naming what does not exist is an error, except in a test (`#if`, `default`). Values are never rendered. */
export function renderText(source: string, scope: RenderScope, emit?: Emit): unknown {
  if (!hasExpression(source)) return source;
  const { references, whole, render } = compiled.memo(source);
  const rendering: Rendering = { emit, whole: whole ? {} : undefined, characters: 0, iterations: 0 };
  try {
    const text = render(scope, {
      data: { rendering },
      allowProtoPropertiesByDefault: false,
      allowProtoMethodsByDefault: false,
    });
    return rendering.whole ? rendering.whole.value : text;
  } catch (error) {
    if (error instanceof ExpressionError) throw error;
    if (!(error instanceof MissingValue)) throw new ExpressionError(messageOf(error));
    const { line } = error;
    const cause = references.flatMap((each) => (each.line === line && unresolved(each, scope)) || [])[0];
    throw cause ?? new ExpressionError('an expression names something that has no value', undefined, line);
  }
}
