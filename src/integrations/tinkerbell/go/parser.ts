import { closest } from '../../../contract/schema/suggest.ts';
import { MAX_DEPTH, TemplateError } from './budget.ts';
import { functions } from './functions/index.ts';
import { type Token, tokenize, unquote } from './lexer.ts';
import { parseInteger, type Value } from './values.ts';

type Term =
  | { type: 'constant'; value: Value }
  | { type: 'dot' }
  | { type: 'variable' | 'function'; name: string }
  | { type: 'pipeline'; pipeline: Pipeline };

/** A term and the fields after it: `.a.b` is the dot with two fields. */
export type Operand = Term & { fields: string[]; line: number };
export type Command = [Operand, ...Operand[]];

export interface Pipeline {
  variables: string[];
  /** True for `=`, false for `:=`. */
  assigns: boolean;
  commands: Command[];
}

export type Node = { line: number } & (
  | { type: 'text'; text: string }
  | { type: 'action'; pipeline: Pipeline }
  | { type: 'if' | 'with' | 'range'; pipeline: Pipeline; body: Node[]; otherwise: Node[] }
  | { type: 'template'; name: string; pipeline?: Pipeline }
  | { type: 'break' | 'continue' }
);

export interface ParsedTemplate {
  body: Node[];
  defined: Map<string, Node[]>;
  /** Every function call, and whether a pipe feeds it. */
  calls: { command: Command; piped: boolean }[];
}

const KEYWORDS = new Set(['if', 'else', 'end', 'range', 'with', 'define', 'block', 'template', 'break', 'continue']);
const KEEP_BRACES = 'For braces that Go should leave alone write {{"{{"}}';

function numberOf({ text, line }: Token): Value {
  const integer = parseInteger(text);
  if (integer !== undefined) return integer;
  const float = Number(text.replace(/(?<=\d)_(?=\d)/g, ''));
  if (/[.eE]/.test(text) && !/x/i.test(text) && Number.isFinite(float)) return float;
  throw new TemplateError(`${text} is not a number that fits in 64 bits`, line);
}

const isBlank = (nodes: Node[]): boolean => nodes.every((node) => node.type === 'text' && !node.text.trim());

class Parser {
  readonly defined = new Map<string, Node[]>();
  readonly calls: ParsedTemplate['calls'] = [];
  private at = 0;
  private depth = 0;
  private variables = ['$'];
  private ranges = 0;

  constructor(private readonly tokens: Token[]) {}

  /** Inside an action there is always a next token, because the lexer refuses an action without `}}`. */
  private peek(): Token {
    while (this.tokens[this.at]?.type === 'space') this.at++;
    return this.tokens[this.at] as Token;
  }

  private next(): Token {
    const token = this.peek();
    this.at++;
    return token;
  }

  private unexpected({ text, line }: Token, where: string): TemplateError {
    return new TemplateError(`unexpected ${text} ${where}`, line);
  }

  private close(after: string): void {
    const token = this.next();
    if (token.type !== 'close') throw this.unexpected(token, `after ${after}`);
  }

  private nested<T>(line: number, parse: () => T): T {
    if (++this.depth > 5 * MAX_DEPTH) throw new TemplateError('this is nested too deeply', line);
    const result = parse();
    this.depth--;
    return result;
  }

  /** Parses nodes up to the end of the text, or up to and including an `end` or `else`, which is the `stop`. */
  list(): { nodes: Node[]; stop?: Token } {
    const nodes: Node[] = [];
    while (this.at < this.tokens.length) {
      const { type, text, line } = this.next();
      if (type === 'text') {
        nodes.push({ type, text, line });
        continue;
      }
      const first = this.peek();
      if (first.type !== 'word' || !KEYWORDS.has(first.text)) {
        nodes.push({ type: 'action', pipeline: this.pipeline('}}'), line });
        continue;
      }
      this.next();
      if (first.text === 'end' || first.text === 'else') return { nodes, stop: first };
      const node = this.nested(line, () => this.statement(first));
      if (node) nodes.push(node);
    }
    return { nodes };
  }

  private untilEnd(opening: Token): Node[] {
    const { nodes, stop } = this.list();
    if (!stop) throw new TemplateError(`this ${opening.text} has no {{ end }}`, opening.line);
    if (stop.text === 'else') throw this.unexpected(stop, `in ${opening.text}`);
    this.close('end');
    return nodes;
  }

  private statement(keyword: Token): Node | undefined {
    const { text: type, line } = keyword;
    if (type === 'if' || type === 'with' || type === 'range') return this.branch(type, keyword);
    if (type === 'break' || type === 'continue') {
      if (this.ranges === 0) throw this.unexpected(keyword, 'outside a range');
      this.close(type);
      return { type, line };
    }
    const quoted = this.next();
    if (quoted.type !== 'string') throw this.unexpected(quoted, `after ${type}, which takes a name in quotes`);
    const name = unquote(quoted);
    if (type === 'define' && this.depth > 1) throw this.unexpected(keyword, 'inside another block');
    const hasData = type === 'block' || (type === 'template' && this.peek().type !== 'close');
    const pipeline = hasData ? this.pipeline('}}') : void this.close('the name');
    if (type !== 'template') this.define(name, keyword);
    return type === 'define' ? undefined : { type: 'template', name, pipeline, line };
  }

  private define(name: string, keyword: Token): void {
    const { variables, ranges } = this;
    [this.variables, this.ranges] = [['$'], 0];
    const body = this.untilEnd(keyword);
    [this.variables, this.ranges] = [variables, ranges];
    const earlier = this.defined.get(name);
    if (!earlier || isBlank(earlier)) this.defined.set(name, body);
    else if (!isBlank(body)) throw new TemplateError(`the template "${name}" is defined twice`, keyword.line);
  }

  private branch(type: 'if' | 'with' | 'range', keyword: Token): Node {
    const { line } = keyword;
    const scope = this.variables.length;
    const pipeline = this.pipeline('}}', type === 'range' ? 2 : 1);
    if (type === 'range') this.ranges++;
    const { nodes: body, stop } = this.list();
    if (type === 'range') this.ranges--;
    if (!stop) throw new TemplateError(`this ${type} has no {{ end }}`, line);
    let otherwise: Node[] = [];
    if (stop.text === 'else' && type !== 'range' && this.peek().text === type) {
      otherwise = [this.nested(line, () => this.branch(type, this.next()))];
    } else {
      this.close(stop.text);
      if (stop.text === 'else') otherwise = this.untilEnd(keyword);
    }
    this.variables.length = scope;
    return { type, pipeline, body, otherwise, line };
  }

  private declarations(max: number): Pick<Pipeline, 'variables' | 'assigns'> {
    const start = this.at;
    const variables: string[] = [];
    while (variables.length < max && this.peek().type === 'variable') {
      variables.push(this.next().text);
      const { text } = this.next();
      if (text === ':=' || text === '=') {
        this.variables.push(...variables);
        return { variables, assigns: text === '=' };
      }
      if (text !== ',') break;
    }
    this.at = start;
    return { variables: [], assigns: false };
  }

  private pipeline(end: '}}' | ')', maxVariables = 1): Pipeline {
    const declared = this.declarations(maxVariables);
    const commands: Command[] = [];
    while (this.peek().text !== end) {
      const command: Command = [this.operand()];
      const endsCommand = (token: Token | undefined): boolean => token?.text === '|' || token?.text === end;
      while (this.tokens[this.at]?.type === 'space' && !endsCommand(this.peek())) command.push(this.operand());
      const after = this.peek();
      if (!endsCommand(after))
        throw this.unexpected(after, after.type === 'close' ? 'before a ( is closed' : 'after a value');
      if (after.text === '|') this.next();
      const [head] = command;
      if (commands.length > 0 && (head.type === 'constant' || (head.type === 'dot' && head.fields.length === 0)))
        throw new TemplateError('a function must follow |', head.line);
      if (head.type === 'function') this.calls.push({ command, piped: commands.length > 0 });
      commands.push(command);
    }
    const last = this.next();
    if (commands.length === 0) throw new TemplateError(`a value is missing before ${end}`, last.line);
    return { ...declared, commands };
  }

  private operand(): Operand {
    const token = this.next();
    const term = this.term(token);
    const fields = token.type === 'field' && token.text !== '.' ? [token.text.slice(1)] : [];
    for (let field = this.tokens[this.at]; field?.type === 'field'; field = this.tokens[++this.at]) {
      if (field.text === '.' || token.text === '.' || term.type === 'constant')
        throw this.unexpected(field, 'after a value');
      fields.push(field.text.slice(1));
    }
    return { ...term, fields, line: token.line };
  }

  private term(token: Token): Term {
    const { type, text, line } = token;
    if (type === 'field') return { type: 'dot' };
    if (type === 'string') return { type: 'constant', value: unquote(token) };
    if (type === 'number') return { type: 'constant', value: numberOf(token) };
    if (type === 'char') {
      const [character, more] = unquote(token);
      if (!character || more)
        throw new TemplateError(`${text} is not one character`, line, 'Put text in "double quotes"');
      return { type: 'constant', value: BigInt(character.codePointAt(0) ?? 0) };
    }
    if (type === 'variable') {
      if (!this.variables.includes(text)) throw new TemplateError(`the variable ${text} is not defined`, line);
      return { type, name: text };
    }
    if (text === '(') return { type: 'pipeline', pipeline: this.nested(line, () => this.pipeline(')')) };
    if (type !== 'word' || KEYWORDS.has(text)) throw this.unexpected(token, 'where a value should be');
    if (/^(true|false|nil)$/.test(text)) return { type: 'constant', value: text === 'nil' ? null : text === 'true' };
    if (functions.has(text)) return { type: 'function', name: text };
    const guess = closest(text, functions.keys());
    const hint = this.tokens[this.at]?.type === 'field' ? KEEP_BRACES : guess && `Did you mean "${guess}"?`;
    throw new TemplateError(`unknown function "${text}"`, line, hint);
  }
}

export function parseTemplate(source: string): ParsedTemplate {
  const parser = new Parser(tokenize(source));
  const { nodes, stop } = parser.list();
  if (stop) throw new TemplateError(`this ${stop.text} belongs to no if, range or with`, stop.line);
  return { body: nodes, defined: parser.defined, calls: parser.calls };
}
