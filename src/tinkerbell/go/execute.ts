import { closest } from '../../schema/suggest.ts';
import { DEEPEST, spend, spendText, TemplateError, withBudget } from './budget.ts';
import { show } from './fmt.ts';
import { callFunction, type Functions } from './functions/signature.ts';
import type { Command, Node, Operand, ParsedTemplate, Pipeline } from './parser.ts';
import { isTrue, Struct, sortedEntries, typeOf, type Value } from './values.ts';

/** Four times what Tinkerbell allows. */
const LONGEST_OUTPUT = 1024 * 1024;

export interface Rendered {
  text: string;
  /** For each line of the text, the line of the template on which it begins. */
  lines: number[];
}

type Signal = 'break' | 'continue' | undefined;

function fieldOf(holder: Value, name: string, path: string): Value {
  const fields = holder instanceof Struct ? holder.fields : holder instanceof Map ? holder : undefined;
  const value = fields?.get(name);
  if (value !== undefined) return value;
  if (!fields)
    throw new TemplateError(
      `${path}: what comes before .${name} is ${holder === null ? 'not set' : `of type ${typeOf(holder)}`}`,
    );
  const names = [...fields.keys()].slice(0, 200);
  const guess = names.find((other) => other.toLowerCase() === name.toLowerCase()) ?? closest(name, names);
  throw new MissingKey(
    holder,
    name,
    `${path}: there is no ${holder instanceof Struct ? 'field' : 'key'} "${name}"`,
    guess,
  );
}

export class MissingKey extends TemplateError {
  constructor(
    readonly holder: Value,
    readonly key: string,
    message: string,
    guess: string | undefined,
  ) {
    super(message, undefined, guess && `Did you mean "${guess}"?`);
  }
}

function* rangeOver(value: Value): Generator<[Value, Value]> {
  if (value instanceof Map) yield* sortedEntries(value);
  else if (Array.isArray(value)) for (const [index, item] of value.entries()) yield [BigInt(index), item];
  else if (typeof value === 'bigint') for (let index = 0n; index < value; index++) yield [index, index];
  else if (value !== null) throw new TemplateError(`range cannot go through a value of type ${typeOf(value)}`);
}

class Execution {
  readonly output: Rendered = { text: '', lines: [] };
  line = 1;
  private variables: { name: string; value: Value }[] = [];
  private depth = 0;

  constructor(
    private readonly template: ParsedTemplate,
    private readonly functions: Functions,
  ) {}

  run(body: Node[], dot: Value): void {
    if (++this.depth > DEEPEST) throw new TemplateError('templates call each other too deeply');
    const outer = this.variables;
    this.variables = [{ name: '$', value: dot }];
    this.list(body, dot);
    this.variables = outer;
    this.depth--;
  }

  private write(text: string, isSource: boolean): void {
    const { output } = this;
    if (output.text.length + text.length > LONGEST_OUTPUT)
      throw new TemplateError('the rendered text is longer than 1 MiB');
    output.text += text;
    if (output.lines.length === 0) output.lines.push(this.line);
    let { line } = this;
    for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1))
      output.lines.push(isSource ? ++line : line);
  }

  private list(nodes: Node[], dot: Value): Signal {
    for (const node of nodes) {
      spend(1);
      this.line = node.line;
      const signal = this.node(node, dot);
      if (signal) return signal;
    }
    return undefined;
  }

  private node(node: Node, dot: Value): Signal {
    switch (node.type) {
      case 'text':
        return void this.write(node.text, true);
      case 'action': {
        const value = this.pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length === 0) this.write(value === null ? '<no value>' : show(value), false);
        return undefined;
      }
      case 'template': {
        const body = this.template.defined.get(node.name);
        if (!body) throw new TemplateError(`no template is defined as "${node.name}"`);
        return void this.run(body, node.pipeline ? this.pipeline(node.pipeline, dot) : null);
      }
      case 'break':
      case 'continue':
        return node.type;
      default: {
        const scope = this.variables.length;
        const value = this.pipeline(node.pipeline, dot);
        const ran = node.type === 'range' ? this.range(node.pipeline, value, node.body) : isTrue(value);
        const body = !ran ? node.otherwise : node.type === 'range' ? [] : node.body;
        const signal = this.list(body, ran && node.type === 'with' ? value : dot);
        this.variables.length = scope;
        return signal;
      }
    }
  }

  /** False if there was nothing to go through. */
  private range({ variables: names }: Pipeline, value: Value, body: Node[]): boolean {
    const scope = this.variables.length;
    let ran = false;
    if (value instanceof Map) spend(value.size);
    for (const pair of rangeOver(value)) {
      spend(1);
      ran = true;
      for (const [index, name] of names.entries()) this.variable(name).value = pair[index + 2 - names.length] ?? null;
      const signal = this.list(body, pair[1]);
      this.variables.length = scope;
      if (signal === 'break') break;
    }
    return ran;
  }

  private variable(wanted: string): { value: Value } {
    spendText(this.variables.length);
    const found = this.variables.findLast(({ name }) => name === wanted);
    if (!found) throw new TemplateError(`the variable ${wanted} is not defined`);
    return found;
  }

  private pipeline({ variables, assigns, commands }: Pipeline, dot: Value): Value {
    let piped: Value[] = [];
    for (const command of commands) piped = [this.command(command, dot, piped)];
    const [value = null] = piped;
    for (const name of variables) {
      if (assigns) this.variable(name).value = value;
      else this.variables.push({ name, value });
    }
    return value;
  }

  private command([head, ...operands]: Command, dot: Value, piped: Value[]): Value {
    if (head.type === 'constant' && head.value === null) throw new TemplateError('nil cannot stand alone');
    if (head.type === 'function' && head.fields.length === 0 && (head.name === 'and' || head.name === 'or')) {
      let value: Value | undefined;
      for (const operand of operands) {
        value = this.operand(operand, dot, []);
        if (isTrue(value) === (head.name === 'or')) return value;
      }
      const [last = value] = piped;
      if (last !== undefined) return last;
    }
    return this.operand(head, dot, [...operands.map((operand) => this.operand(operand, dot, [])), ...piped]);
  }

  private operand(operand: Operand, dot: Value, args: Value[]): Value {
    spend(1 + operand.fields.length);
    this.line = operand.line;
    const { fields } = operand;
    if (operand.type === 'function' && fields.length === 0) return callFunction(this.functions, operand.name, args);
    let value = dot;
    if (operand.type === 'constant') value = operand.value;
    else if (operand.type === 'variable') value = this.variable(operand.name).value;
    else if (operand.type === 'function') value = callFunction(this.functions, operand.name, []);
    else if (operand.type === 'pipeline') value = this.pipeline(operand.pipeline, dot);
    const path = `${'name' in operand ? operand.name : ''}.${fields.join('.')}`;
    for (const [index, name] of fields.entries()) {
      const method = value instanceof Struct && index === fields.length - 1 && value.methods.get(name);
      if (method && args.length === 1) return method(args[0] ?? null);
      value = fieldOf(value, name, path);
    }
    if (args.length > 0) throw new TemplateError('only a function takes arguments');
    return value;
  }
}

/** Runs a template as Go does with `missingkey=error`. */
export function execute(template: ParsedTemplate, functions: Functions, data: Value): Rendered {
  const execution = new Execution(template, functions);
  try {
    withBudget(() => execution.run(template.body, data));
  } catch (error) {
    // The stack can still overflow, where deep blocks and deep calls multiply.
    const fault = error instanceof RangeError ? new TemplateError('this is nested too deeply') : error;
    if (fault instanceof TemplateError) fault.line ??= execution.line;
    throw fault;
  }
  return execution.output;
}
