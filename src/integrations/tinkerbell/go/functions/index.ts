import { counted } from '../../../../contract/schema/fleet.ts';
import { spend, spendText, TemplateError } from '../budget.ts';
import { typeOf, type Value } from '../values.ts';
import { builtins } from './builtin.ts';
import { collections } from './collections.ts';
import { encodings } from './encoding.ts';
import { numbers } from './numbers.ts';
import { regexes } from './regex.ts';
import { versions } from './semver.ts';
import { fail, type TemplateFunction } from './signature.ts';
import { strings } from './strings.ts';
import { tinkerbell } from './tinkerbell.ts';

const tables = [builtins, strings, collections, numbers, regexes, encodings, versions, tinkerbell];

/** No function is random, or reads the clock, the environment or the network. */
export const functions: ReadonlyMap<string, TemplateFunction> = new Map(tables.flatMap(Object.entries));

const PARAMETERS: Record<string, [wanted: string, fits: (value: Value) => boolean]> = {
  s: ['text', (value) => typeof value === 'string'],
  i: ['an integer', (value) => typeof value === 'bigint'],
  b: ['true or false', (value) => typeof value === 'boolean'],
  l: ['a list', Array.isArray],
  d: ['a dictionary', (value) => value instanceof Map],
};

/** These read one item of their argument, so they cost the same whatever its size. */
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

function spendOn(value: Value): void {
  if (typeof value === 'string') spendText(value.length);
  else if (Array.isArray(value)) spend(value.length / 4);
  else if (value instanceof Map) spend(value.size / 4);
}

export function callFunction(name: string, values: Value[]): Value {
  const { signature, body } = functions.get(name) as TemplateFunction;
  const isVariadic = signature.endsWith('*');
  const min = isVariadic ? signature.length - 2 : signature.length;
  if (values.length < min || (!isVariadic && values.length > min))
    fail(`${name} takes ${isVariadic ? 'at least ' : ''}${counted(min, 'argument')}, not ${values.length}`);
  const args = values.map((given, index) => {
    const code = signature[Math.min(index, min)] ?? 'a';
    // A nil map is an empty one.
    const value = code === 'd' ? (given ?? new Map()) : given;
    const [wanted, fits] = PARAMETERS[code] ?? [];
    if (fits && !fits(value))
      fail(`argument ${index + 1} of ${name} must be ${wanted}, but is of type ${typeOf(value)}`);
    return code === 'i' ? Number(value) : value;
  });
  const isCharged = !CONSTANT_TIME.has(name);
  if (isCharged) values.forEach(spendOn);
  try {
    const result = body(...(args as never[]));
    if (isCharged) spendOn(result);
    return result;
  } catch (error) {
    if (error instanceof TemplateError) error.message = `${name}: ${error.message}`;
    throw error;
  }
}
