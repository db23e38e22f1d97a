import { MAX_DEPTH, spend, spendText, TemplateError, withBudget } from './budget.ts';
import { show, withComplaint } from './fmt.ts';
import { callFunction, type Functions } from './functions/signature.ts';
import { inherited, lookedUp, MissingKey, type Traced } from './missing.ts';
import type { Command, Node, Operand, ParsedTemplate, Pipeline } from './parser.ts';
import { isTrue, Struct, sortedEntries, typeOf, type Value } from './values.ts';

/** Four times what Tinkerbell allows. */
const MAX_OUTPUT_LENGTH = 1024 * 1024;

export interface Rendered {
  text: string;
  /** For each line of the text, the line of the template on which it begins. */
  lines: number[];
  /** The first place where the text has something in place of a value. Go lets that pass. */
  flaw?: TemplateError;
  /** The keys that were looked for in the data, by functions that can do without them. */
  asked: Set<string>;
}

const LOOKUPS = new Set(['index', 'get', 'hasKey', 'dig', 'pluck']);

type Signal = 'break' | 'continue' | undefined;

function fieldOf(holder: Value, name: string, path: string): Value {
  const fields = holder instanceof Struct ? holder.fields : holder instanceof Map ? holder : undefined;
  const value = fields?.get(name);
  if (value !== undefined) return value;
  if (!fields)
    throw new TemplateError(
      `${path}: what comes before .${name} is ${holder === null ? 'not set' : `of type ${typeOf(holder)}`}`,
    );
  throw new MissingKey(holder, name, path);
}

function* rangeOver(value: Value): Generator<[Value, Value]> {
  if (value instanceof Map) yield* sortedEntries(value);
  else if (Array.isArray(value)) for (const [index, item] of value.entries()) yield [BigInt(index), item];
  else if (typeof value === 'bigint') for (let index = 0n; index < value; index++) yield [index, index];
  else if (value !== null) throw new TemplateError(`range cannot go through a value of type ${typeOf(value)}`);
}

class Execution {
  readonly output: Rendered = { text: '', lines: [], asked: new Set() };
  line = 1;
  private variables: { name: string; held: Traced }[] = [];
  private depth = 0;
  /** The last missing value that went into a list or dictionary. */
  private collected: Traced['lacks'];

  constructor(
    private readonly template: ParsedTemplate,
    private readonly functions: Functions,
    private readonly data: Value,
  ) {}

  run(body: Node[], dot: Traced): void {
    if (++this.depth > MAX_DEPTH) throw new TemplateError('templates call each other too deeply');
    const outer = this.variables;
    this.variables = [{ name: '$', held: dot }];
    this.list(body, dot);
    this.variables = outer;
    this.depth--;
  }

  private write(text: string, isSource: boolean): void {
    const { output } = this;
    if (output.text.length + text.length > MAX_OUTPUT_LENGTH)
      throw new TemplateError('the rendered text is longer than 1 MiB');
    output.text += text;
    if (output.lines.length === 0) output.lines.push(this.line);
    let { line } = this;
    for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1))
      output.lines.push(isSource ? ++line : line);
  }

  private refuse(lacks: Traced['lacks']): void {
    if (lacks) this.output.flaw ??= Object.assign(lacks(), { line: this.line });
  }

  private list(nodes: Node[], dot: Traced): Signal {
    for (const node of nodes) {
      spend(1);
      this.line = node.line;
      const signal = this.node(node, dot);
      if (signal) return signal;
    }
    return undefined;
  }

  private node(node: Node, dot: Traced): Signal {
    switch (node.type) {
      case 'text':
        return void this.write(node.text, true);
      case 'action': {
        const { value, lacks } = this.pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length > 0) return undefined;
        const shown = this.printing(() => show(value));
        this.refuse(lacks ?? shown.lacks);
        return void this.write(value === null ? '<no value>' : shown.value, false);
      }
      case 'template': {
        const body = this.template.defined.get(node.name);
        if (!body) throw new TemplateError(`no template is defined as "${node.name}"`);
        return void this.run(body, node.pipeline ? this.pipeline(node.pipeline, dot) : { value: null });
      }
      case 'break':
      case 'continue':
        return node.type;
      default: {
        const scope = this.variables.length;
        const held = this.pipeline(node.pipeline, dot);
        const ran = node.type === 'range' ? this.range(node.pipeline, held, node.body) : isTrue(held.value);
        const body = !ran ? node.otherwise : node.type === 'range' ? [] : node.body;
        const signal = this.list(body, ran && node.type === 'with' ? held : dot);
        this.variables.length = scope;
        return signal;
      }
    }
  }

  /** False if there was nothing to go through. */
  private range({ variables: names }: Pipeline, { value, lacks }: Traced, body: Node[]): boolean {
    const scope = this.variables.length;
    let ran = false;
    if (value instanceof Map) spend(value.size);
    for (const pair of rangeOver(value)) {
      spend(1);
      ran = true;
      for (const [index, name] of names.entries())
        this.variable(name).held = { value: pair[index + 2 - names.length] ?? null, lacks };
      const signal = this.list(body, { value: pair[1], lacks });
      this.variables.length = scope;
      if (signal === 'break') break;
    }
    return ran;
  }

  private variable(wanted: string): { held: Traced } {
    spendText(this.variables.length);
    const found = this.variables.findLast(({ name }) => name === wanted);
    if (!found) throw new TemplateError(`the variable ${wanted} is not defined`);
    return found;
  }

  private pipeline({ variables, assigns, commands }: Pipeline, dot: Traced): Traced {
    let piped: Traced[] = [];
    for (const command of commands) piped = [this.command(command, dot, piped)];
    const [held = { value: null }] = piped;
    for (const name of variables) {
      if (assigns) this.variable(name).held = held;
      else this.variables.push({ name, held });
    }
    return held;
  }

  private command([head, ...operands]: Command, dot: Traced, piped: Traced[]): Traced {
    if (head.type === 'constant' && head.value === null) throw new TemplateError('nil cannot stand alone');
    if (head.type === 'function' && head.fields.length === 0 && (head.name === 'and' || head.name === 'or')) {
      let held: Traced | undefined;
      for (const operand of operands) {
        held = this.operand(operand, dot, []);
        if (isTrue(held.value) === (head.name === 'or')) return held;
      }
      const [last = held] = piped;
      if (last !== undefined) return last;
    }
    return this.operand(head, dot, [...operands.map((operand) => this.operand(operand, dot, [])), ...piped]);
  }

  /** Runs `work`, which may print values. Where Go prints a complaint in place of one, the result lacks that value. */
  private printing<T extends Value>(work: () => T): Traced & { value: T } {
    const { value, complaint } = withComplaint(work);
    const cause = complaint?.includes('<nil>') ? this.collected : undefined;
    const lacks = complaint ? () => new TemplateError(`Go would write "${complaint}" here`) : undefined;
    return { value, lacks: cause ?? lacks };
  }

  private call(name: string, args: Traced[]): Traced {
    const values = args.map(({ value }) => value);
    const own = name === 'index' ? lookedUp(args) : undefined;
    const given = args.find(({ lacks }) => lacks)?.lacks;
    if (values.includes(this.data) && LOOKUPS.has(name)) {
      const key = values.find((value) => typeof value === 'string');
      if (key !== undefined) this.output.asked.add(key);
    }
    try {
      const { value, lacks } = this.printing(() => callFunction(this.functions, name, values));
      if (given && typeof value === 'object' && value !== null) this.collected = given;
      const result = { value, lacks: inherited(name, args, value) ?? own ?? lacks };
      // These change a dictionary that other variables hold too, where the value cannot be followed.
      if (/^set$|merge/i.test(name)) this.refuse(result.lacks);
      return result;
    } catch (error) {
      const cause = given ?? own;
      throw cause && error instanceof TemplateError ? cause() : error;
    }
  }

  private operand(operand: Operand, dot: Traced, args: Traced[]): Traced {
    spend(1 + operand.fields.length);
    this.line = operand.line;
    const { fields } = operand;
    if (operand.type === 'function' && fields.length === 0) return this.call(operand.name, args);
    let { value, lacks } = dot;
    if (operand.type === 'constant') [value, lacks] = [operand.value, undefined];
    else if (operand.type === 'variable') ({ value, lacks } = this.variable(operand.name).held);
    else if (operand.type === 'function') ({ value, lacks } = this.call(operand.name, []));
    else if (operand.type === 'pipeline') ({ value, lacks } = this.pipeline(operand.pipeline, dot));
    const path = `${'name' in operand ? operand.name : ''}.${fields.join('.')}`;
    for (const [index, name] of fields.entries()) {
      const method = value instanceof Struct && index === fields.length - 1 && value.methods.get(name);
      if (method && args.length === 1) return { value: method(args[0]?.value ?? null) };
      if (lacks && value === null) throw lacks();
      value = fieldOf(value, name, path);
    }
    if (args.length > 0) throw new TemplateError('only a function takes arguments');
    if (value === null && fields.length > 0) lacks = () => new TemplateError(`${path} is not set`);
    return { value, lacks };
  }
}

/** Runs a template as Go does with `missingkey=error`. */
export function execute(template: ParsedTemplate, functions: Functions, data: Value): Rendered {
  const execution = new Execution(template, functions, data);
  try {
    withBudget(() => execution.run(template.body, { value: data }));
  } catch (error) {
    // The stack can still overflow, where deep blocks and deep calls multiply.
    const fault = error instanceof RangeError ? new TemplateError('this is nested too deeply') : error;
    if (fault instanceof TemplateError) fault.line ??= execution.line;
    throw fault;
  }
  return execution.output;
}
