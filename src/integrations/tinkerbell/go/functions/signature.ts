import { TemplateError } from '../budget.ts';
import type { Dict, Value } from '../values.ts';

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
export type FunctionTable = Record<string, TemplateFunction>;

/** A letter for each parameter: string, int, bool, list, dictionary or any. A `*` repeats the letter before it. */
export function fn<Signature extends string>(
  signature: Signature,
  body: (...args: Arguments<Signature>) => Value,
): TemplateFunction {
  return { signature, body: body as TemplateFunction['body'] };
}

/** Adds Sprig's second name, `mustX`, for each function. Under both names a failure ends the rendering. */
export function withMust(table: FunctionTable): FunctionTable {
  const aliases = Object.entries(table).map(([name, each]) => [`must${name[0]?.toUpperCase()}${name.slice(1)}`, each]);
  return { ...table, ...Object.fromEntries(aliases) };
}

export function fail(message: string): never {
  throw new TemplateError(message);
}
