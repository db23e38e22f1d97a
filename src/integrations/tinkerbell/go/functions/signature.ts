import { spend, spendText, TemplateError } from '../budget.ts';
import { type Dict, typeOf, type Value } from '../values.ts';

interface Types {
  s: string;
  i: number;
  b: boolean;
  l: Value[];
  d: Dict;
  a: Value;
}

type Arguments<Signature> = Signature extends `${infer Code extends keyof Types}*`
  ? Types[Code][]
  : Signature extends `${infer Code extends keyof Types}${infer Rest}`
    ? [Types[Code], ...Arguments<Rest>]
    : [];

export interface TemplateFunction {
  signature: string;
  body(...args: never[]): Value;
}
export type Functions = ReadonlyMap<string, TemplateFunction>;
export type FunctionTable = Record<string, TemplateFunction>;

/** A letter for each parameter: string, int, bool, list, dictionary or any. A last `*` repeats the one before it. */
export function fn<Signature extends string>(
  signature: Signature,
  body: (...args: Arguments<Signature>) => Value,
): TemplateFunction {
  return { signature, body: body as TemplateFunction['body'] };
}

/** Sprig has each of these under a second name too, `mustX`. A failure ends the rendering under both. */
export function withMust(table: FunctionTable): FunctionTable {
  const twins = Object.entries(table).map(([name, each]) => [`must${name[0]?.toUpperCase()}${name.slice(1)}`, each]);
  return { ...table, ...Object.fromEntries(twins) };
}

export function fail(message: string): never {
  throw new TemplateError(message);
}

const PARAMETERS: Record<string, [wanted: string, fits: (value: Value) => boolean]> = {
  s: ['text', (value) => typeof value === 'string'],
  i: ['an integer', (value) => typeof value === 'bigint'],
  b: ['true or false', (value) => typeof value === 'boolean'],
  l: ['a list', Array.isArray],
  d: ['a dictionary', (value) => value instanceof Map],
};

/** These look at one item of their argument, however large it is. */
const CONSTANT_TIME = new Set([
  'index',
  'len',
  'get',
  'set',
  'unset',
  'hasKey',
  'dig',
  'first',
  'last',
  'default',
  'not',
]);

function weigh(value: Value): void {
  if (typeof value === 'string') spendText(value.length);
  else if (Array.isArray(value)) spend(value.length / 4);
  else if (value instanceof Map) spend(value.size / 4);
}

export function callFunction(functions: Functions, name: string, values: Value[]): Value {
  const { signature, body } = functions.get(name) as TemplateFunction;
  const isVariadic = signature.endsWith('*');
  const least = isVariadic ? signature.length - 2 : signature.length;
  if (values.length < least || (!isVariadic && values.length > least))
    fail(
      `${name} takes ${isVariadic ? 'at least ' : ''}${least} argument${least === 1 ? '' : 's'}, not ${values.length}`,
    );
  const args = values.map((given, index) => {
    const code = signature[Math.min(index, least)] ?? 'a';
    // A nil map is an empty one.
    const value = code === 'd' ? (given ?? new Map()) : given;
    const [wanted, fits] = PARAMETERS[code] ?? [];
    if (fits && !fits(value))
      fail(`argument ${index + 1} of ${name} must be ${wanted}, but is of type ${typeOf(value)}`);
    return code === 'i' ? Number(value) : value;
  });
  const isWeighed = !CONSTANT_TIME.has(name);
  if (isWeighed) values.forEach(weigh);
  try {
    const result = body(...(args as never[]));
    if (isWeighed) weigh(result);
    return result;
  } catch (error) {
    if (error instanceof TemplateError) error.message = `${name}: ${error.message}`;
    throw error;
  }
}
