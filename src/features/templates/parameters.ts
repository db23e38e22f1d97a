import { z } from 'zod';
import { anyText, flag, integer } from '../../contract/protocol/scalars.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { closest, didYouMean } from '../../contract/schema/suggest.ts';
import type { Parameter, ParameterValues } from '../../contract/schema/template.ts';
import { validate } from '../../contract/schema/validate.ts';
import { readParameter } from '../../contract/schema/yaml.ts';

function fromYaml(text: string): unknown {
  try {
    return readParameter(text);
  } catch {
    return text;
  }
}

/** `[a, b]`, or an item on each line as in an authorized_keys file. */
function toList(value: unknown): unknown {
  if (typeof value === 'number' || typeof value === 'boolean') return [value];
  if (typeof value !== 'string') return value;
  if (/^\s*(\[|- )/.test(value)) return fromYaml(value);
  return value
    .split(/\r\n?|\n/)
    .map((line) => line.trim())
    .filter((line) => line && !line.startsWith('#'));
}

/** Every type also accepts its value as text, which is what a command line or a form gives. */
const types: Record<Parameter['type'], { schema: z.ZodType; empty: unknown }> = {
  string: { schema: anyText, empty: '' },
  integer: { schema: integer(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER), empty: 0 },
  number: {
    schema: z.preprocess(
      (value) => (typeof value === 'string' && value.trim() ? Number(value) : value),
      z.number('must be a number'),
    ),
    empty: 0,
  },
  boolean: { schema: flag, empty: false },
  list: { schema: z.preprocess(toList, z.array(z.unknown())), empty: [] },
  map: {
    schema: z.preprocess(
      (value) => (typeof value === 'string' ? fromYaml(value) : value),
      z.record(z.string(), z.unknown()),
    ),
    empty: {},
  },
};

export function checkDeclarations(declared: Record<string, Parameter>): Problem[] {
  return Object.entries(declared).flatMap(([name, parameter]): Problem[] => {
    if (parameter.secret && (parameter.type !== 'string' || parameter.default)) {
      return [{ field: `spec.parameters.${name}`, message: 'a secret must be a string with no default' }];
    }
    if (parameter.default === undefined || parameter.default === null) return [];
    const at = ['spec', 'parameters', name, 'default'];
    return validate(types[parameter.type].schema, parameter.default, at).problems ?? [];
  });
}

/** A value for every declared parameter: the given one, else the site's default, else the template's. */
export function resolveParameters(
  declared: Record<string, Parameter>,
  given: ParameterValues,
  siteDefaults: ParameterValues,
): { values: ParameterValues; problems: Problem[] } {
  const names = Object.keys(declared);
  const unknown = Object.keys(given).filter((name) => !names.includes(name));
  const problems: Problem[] = unknown.map((name) => ({
    field: `spec.params.${name}`,
    message: `the template has no parameter "${name}"`,
    hint: didYouMean(name, names),
  }));
  const own = (values: ParameterValues, name: string): unknown =>
    Object.hasOwn(values, name) ? values[name] : undefined;
  const values = Object.entries(declared).map(([name, parameter]) => {
    const { schema, empty } = types[parameter.type];
    const raw = own(given, name) ?? own(siteDefaults, name) ?? parameter.default ?? undefined;
    if (raw === undefined && parameter.required && !unknown.some((typed) => closest(typed, names) === name)) {
      const hint = `Give it with --param ${name}=VALUE or ${name}=@FILE`;
      problems.push({ field: `spec.params.${name}`, message: `the parameter "${name}" is required`, hint });
    }
    const checked = validate(schema, raw ?? empty, ['spec', 'params', name]);
    problems.push(...(checked.problems ?? []));
    return [name, checked.value];
  });
  return { values: Object.fromEntries(values), problems };
}
