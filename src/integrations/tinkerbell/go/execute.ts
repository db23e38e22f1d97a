import { MAX_DEPTH, spend, spendText, TemplateError, withBudget } from './budget.ts';
import { show, withErrorText } from './fmt.ts';
import { callFunction } from './functions/index.ts';
import { type Missing, missingFromArguments, missingFromIndex, type Traced, UnknownKey } from './missing.ts';
import type { Command, Node, Operand, ParsedTemplate, Pipeline } from './parser.ts';
import { isTrue, Struct, sortedEntries, typeOf, type Value } from './values.ts';

/** Four times what Tinkerbell allows. */
const MAX_OUTPUT_LENGTH = 1024 * 1024;

export interface Rendered {
  text: string;
  /** For each line of the text, the line of the template on which it begins. */
  lines: number[];
  /** For the first missing value that was printed. Go itself reports no error there. */
  missingError?: TemplateError;
  /** The keys of the data that were looked up by functions that allow a missing key. */
  optionalKeys: Set<string>;
}

const LOOKUPS = new Set(['index', 'get', 'hasKey', 'dig', 'pluck']);

type Signal = 'break' | 'continue' | undefined;

function fieldOf(container: Value, name: string, path: string): Value {
  if (!(container instanceof Struct || container instanceof Map)) {
    const found = container === null ? 'not set' : `of type ${typeOf(container)}`;
    throw new TemplateError(`${path}: what comes before .${name} is ${found}`);
  }
  const value = (container instanceof Struct ? container.fields : container).get(name);
  if (value === undefined) throw new UnknownKey(container, name, path);
  return value;
}

function* rangeOver(value: Value): Generator<[Value, Value]> {
  if (value instanceof Map) yield* sortedEntries(value);
  else if (Array.isArray(value)) for (const [index, item] of value.entries()) yield [BigInt(index), item];
  else if (typeof value === 'bigint') for (let index = 0n; index < value; index++) yield [index, index];
  else if (value !== null) throw new TemplateError(`range cannot go through a value of type ${typeOf(value)}`);
}

class Execution {
  readonly output: Rendered = { text: '', lines: [], optionalKeys: new Set() };
  line = 1;
  private variables: { name: string; traced: Traced }[] = [];
  private depth = 0;
  /** The last missing value that was put into a list or dictionary. */
  private collected: Missing;

  constructor(
    private readonly template: ParsedTemplate,
    private readonly data: Value,
  ) {}

  run(body: Node[], dot: Traced): void {
    if (++this.depth > MAX_DEPTH) throw new TemplateError('templates call each other too deeply');
    const outer = this.variables;
    this.variables = [{ name: '$', traced: dot }];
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

  private reportMissing(missing: Missing): void {
    if (missing) this.output.missingError ??= Object.assign(missing(), { line: this.line });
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
        const { value, missing } = this.pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length > 0) return undefined;
        const shown = this.printing(() => show(value));
        this.reportMissing(missing ?? shown.missing);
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
        const traced = this.pipeline(node.pipeline, dot);
        const ran = node.type === 'range' ? this.range(node.pipeline, traced, node.body) : isTrue(traced.value);
        const body = !ran ? node.otherwise : node.type === 'range' ? [] : node.body;
        const signal = this.list(body, ran && node.type === 'with' ? traced : dot);
        this.variables.length = scope;
        return signal;
      }
    }
  }

  /** Returns false if the loop had no items. */
  private range({ variables: names }: Pipeline, { value, missing }: Traced, body: Node[]): boolean {
    const scope = this.variables.length;
    let ran = false;
    if (value instanceof Map) spend(value.size);
    for (const pair of rangeOver(value)) {
      spend(1);
      ran = true;
      for (const [index, name] of names.entries())
        this.variable(name).traced = { value: pair[index + 2 - names.length] ?? null, missing };
      const signal = this.list(body, { value: pair[1], missing });
      this.variables.length = scope;
      if (signal === 'break') break;
    }
    return ran;
  }

  private variable(wanted: string): { traced: Traced } {
    spendText(this.variables.length);
    const found = this.variables.findLast(({ name }) => name === wanted);
    if (!found) throw new TemplateError(`the variable ${wanted} is not defined`);
    return found;
  }

  private pipeline({ variables, assigns, commands }: Pipeline, dot: Traced): Traced {
    let piped: Traced[] = [];
    for (const command of commands) piped = [this.command(command, dot, piped)];
    const [traced = { value: null }] = piped;
    for (const name of variables) {
      if (assigns) this.variable(name).traced = traced;
      else this.variables.push({ name, traced });
    }
    return traced;
  }

  private command([head, ...operands]: Command, dot: Traced, piped: Traced[]): Traced {
    if (head.type === 'constant' && head.value === null) throw new TemplateError('nil cannot stand alone');
    if (head.type === 'function' && head.fields.length === 0 && (head.name === 'and' || head.name === 'or')) {
      let traced: Traced | undefined;
      for (const operand of operands) {
        traced = this.operand(operand, dot, []);
        if (isTrue(traced.value) === (head.name === 'or')) return traced;
      }
      const [last = traced] = piped;
      if (last !== undefined) return last;
    }
    return this.operand(head, dot, [...operands.map((operand) => this.operand(operand, dot, [])), ...piped]);
  }

  /** Runs `work`, which may print values. If fmt prints an error text for one of them, the result counts as missing. */
  private printing<T extends Value>(work: () => T): Traced & { value: T } {
    const { value, errorText } = withErrorText(work);
    const cause = errorText?.includes('<nil>') ? this.collected : undefined;
    const missing = errorText ? () => new TemplateError(`Go would write "${errorText}" here`) : undefined;
    return { value, missing: cause ?? missing };
  }

  private call(name: string, args: Traced[]): Traced {
    const values = args.map(({ value }) => value);
    const fromIndex = name === 'index' ? missingFromIndex(values) : undefined;
    const fromArgument = args.find(({ missing }) => missing)?.missing;
    if (values.includes(this.data) && LOOKUPS.has(name)) {
      const key = values.find((value) => typeof value === 'string');
      if (key !== undefined) this.output.optionalKeys.add(key);
    }
    try {
      const { value, missing } = this.printing(() => callFunction(name, values));
      if (fromArgument && typeof value === 'object' && value !== null) this.collected = fromArgument;
      const result = { value, missing: missingFromArguments(name, args, value) ?? fromIndex ?? missing };
      // These change a dictionary that other variables share, so the missing value cannot be traced any further.
      if (/^set$|merge/i.test(name)) this.reportMissing(result.missing);
      return result;
    } catch (error) {
      const cause = fromArgument ?? fromIndex;
      throw cause && error instanceof TemplateError ? cause() : error;
    }
  }

  private operand(operand: Operand, dot: Traced, args: Traced[]): Traced {
    spend(1 + operand.fields.length);
    this.line = operand.line;
    const { fields } = operand;
    if (operand.type === 'function' && fields.length === 0) return this.call(operand.name, args);
    let { value, missing } = dot;
    if (operand.type === 'constant') [value, missing] = [operand.value, undefined];
    else if (operand.type === 'variable') ({ value, missing } = this.variable(operand.name).traced);
    else if (operand.type === 'function') ({ value, missing } = this.call(operand.name, []));
    else if (operand.type === 'pipeline') ({ value, missing } = this.pipeline(operand.pipeline, dot));
    const path = `${'name' in operand ? operand.name : ''}.${fields.join('.')}`;
    for (const [index, name] of fields.entries()) {
      const method = value instanceof Struct && index === fields.length - 1 && value.methods.get(name);
      if (method && args.length === 1) return { value: method(args[0]?.value ?? null) };
      if (missing && value === null) throw missing();
      value = fieldOf(value, name, path);
    }
    if (args.length > 0) throw new TemplateError('only a function takes arguments');
    if (value === null && fields.length > 0) missing = () => new TemplateError(`${path} is not set`);
    return { value, missing };
  }
}

/** Runs a template as Go does with `missingkey=error`. */
export function execute(template: ParsedTemplate, data: Value): Rendered {
  const execution = new Execution(template, data);
  try {
    withBudget(() => execution.run(template.body, { value: data }));
  } catch (error) {
    // Deeply nested blocks inside deeply nested calls can still overflow the stack.
    const thrown = error instanceof RangeError ? new TemplateError('this is nested too deeply') : error;
    if (thrown instanceof TemplateError) thrown.line ??= execution.line;
    throw thrown;
  }
  return execution.output;
}
