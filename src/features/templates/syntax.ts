import Handlebars from 'handlebars';
import { messageOf } from '../../contract/schema/errors.ts';
import { didYouMean } from '../../contract/schema/suggest.ts';
import { helpers } from './helpers.ts';

type Call = hbs.AST.MustacheStatement | hbs.AST.BlockStatement | hbs.AST.SubExpression;

export const ROOTS = [
  'params',
  'hardware',
  'workers',
  'workflow',
  'outputs',
  'secrets',
  'claim',
  'claims',
  'installer',
];
const BLOCKS = ['if', 'unless', 'each', 'with'];
export const KEEP_BRACES = 'To keep the braces for another program, write \\{{ or use {literal: TEXT}';

export class ExpressionError extends Error {
  constructor(
    message: string,
    readonly hint?: string,
    /** Within the text, from 1. */
    readonly line?: number,
  ) {
    super(message);
  }
}

/** A path that starts at the top of the template's data. With no parts it is all of that data. */
export interface Reference {
  parts: string[];
  line: number;
}

/** How an expression starts if it is Ingot's, and not Jinja's. */
const INGOT_STARTS = [
  '[#/!@]',
  '\\.\\./',
  `(else|this|${ROOTS.join('|')})\\b`,
  `(${Object.keys(helpers).join('|')})\\s+(\\(|"|@|\\.\\./|(this|${ROOTS.join('|')})\\b)`,
];
const JINJA_BRACES = new RegExp(`(?<![\\\\{])\\{\\{(?![{~]?\\s*(${INGOT_STARTS.join('|')}))`, 'g');

export function isJinja(text: string): boolean {
  return /^## *template: *jinja/i.test(text);
}

function helperName({ path }: Call): string {
  return String((path as hbs.AST.PathExpression).original);
}

function checkCall(call: Call): void {
  const name = helperName(call);
  const { line } = call.loc.start;
  const names = call.type === 'BlockStatement' ? BLOCKS : [...Object.keys(helpers), 'lookup'];
  if (!names.includes(name)) throw new ExpressionError(`unknown helper "${name}"`, didYouMean(name, names), line);
  const wanted = helpers[name]?.apply.length ?? (name === 'lookup' ? 2 : 1);
  if (call.params.length !== wanted || call.hash) {
    throw new ExpressionError(`${name} takes ${wanted} argument${wanted > 1 ? 's' : ''}`, undefined, line);
  }
}

/** `depth` counts the enclosing `each` and `with` blocks, inside which a bare name is not a top-level one. */
function collect(node: hbs.AST.Node | undefined, depth: number, found: Reference[]): void {
  if (!node) return;
  const { line } = node.loc?.start ?? { line: 1 };
  if (node.type === 'Program') {
    for (const statement of (node as hbs.AST.Program).body) collect(statement, depth, found);
  } else if (node.type === 'PathExpression') {
    const { data, parts, depth: up } = node as hbs.AST.PathExpression;
    if (data ? parts[0] === 'root' : up >= depth) found.push({ parts: data ? parts.slice(1) : parts, line });
  } else if (/^(MustacheStatement|BlockStatement|SubExpression)$/.test(node.type)) {
    const call = node as Call;
    if (call.type === 'MustacheStatement' && call.params.length === 0) collect(call.path, depth, found);
    else checkCall(call);
    for (const argument of call.params) collect(argument, depth, found);
    if (call.type !== 'BlockStatement') return;
    collect(call.program, depth + Number(/^(each|with)$/.test(helperName(call))), found);
    collect(call.inverse, depth, found);
  } else if (/Partial|Decorator/.test(node.type)) {
    throw new ExpressionError('partials and decorators are not available', KEEP_BRACES, line);
  }
}

const MAX_EXPRESSIONS = 20_000;
const MAX_DEPTH = 100;

/** Runs before parsing, because Handlebars recurses on nesting and compiles each expression to code. */
function checkSize(source: string): void {
  let [expressions, blocks] = [0, 0];
  for (const [, sign, inside = ''] of source.matchAll(/\{\{~?([#/]?)([^{}]*)/g)) {
    const calls = inside.split('(').length - 1;
    expressions += 1 + calls;
    blocks += sign === '#' ? 1 : sign === '/' ? -1 : 0;
    if (expressions > MAX_EXPRESSIONS || blocks > MAX_DEPTH || calls > MAX_DEPTH)
      throw new ExpressionError(
        `has more than ${MAX_EXPRESSIONS} expressions, or nests them more than ${MAX_DEPTH} deep`,
        KEEP_BRACES,
      );
  }
}

/** In a Jinja text for cloud-init, only the expressions that name Ingot's data are parsed. */
export function parseText(source: string): { ast: hbs.AST.Program; references: Reference[] } {
  let ast: hbs.AST.Program;
  checkSize(source);
  try {
    ast = Handlebars.parseWithoutProcessing(isJinja(source) ? source.replace(JINJA_BRACES, '\\{{') : source);
  } catch (error) {
    const [first = '', excerpt] = messageOf(error).split('\n');
    const line = Number(/on line (\d+)/.exec(first)?.[1] ?? 1);
    const message = excerpt ? `cannot read the expression near: ${excerpt.trim()}` : first;
    throw new ExpressionError(message, KEEP_BRACES, line);
  }
  const references: Reference[] = [];
  collect(ast, 0, references);
  return { ast, references };
}
