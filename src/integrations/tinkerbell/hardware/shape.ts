import { flag } from '../../../contract/protocol/scalars.ts';
import { fieldName, isMapping, type Path } from '../../../contract/schema/validate.ts';
import type { Review } from '../../../features/templates/index.ts';
import { type Dict, fromData, Struct, type Value } from '../go/values.ts';
import { unknownIn } from '../warnings.ts';
import { type Fields, type ResourceSpec, type Shape, SPEC } from './resource.ts';

function fieldsOf(shape: Fields): { name: string; goName: string; shape: Shape }[] {
  return Object.entries(shape).map(([names, inner]) => {
    const [name = '', goName = name.replace(/(?:^|_)(.)/g, (_, letter: string) => letter.toUpperCase())] =
      names.split(' ');
    return { name, goName, shape: inner };
  });
}

function normalize(value: unknown, shape: Shape, path: Path, review: Review): unknown {
  const wrong = (wanted: string): undefined =>
    void review.problems.push({ field: fieldName(path), message: `must be ${wanted}` });
  if (value === null || value === undefined) return undefined;
  if (shape === 'any') return value;
  if (shape === 'string') return typeof value === 'object' ? wrong('text') : String(value);
  if (shape === 'int') return /^-?\d{1,15}(\.0+)?$/.test(String(value)) ? Number(value) : wrong('a whole number');
  if (typeof shape === 'string') return flag.safeParse(value).data ?? wrong('true or false');
  if (Array.isArray(shape)) {
    if (!Array.isArray(value)) return wrong('a list');
    return value
      .map((item, index) => normalize(item, shape[0], [...path, index], review))
      .filter((item) => item !== undefined);
  }
  if (!isMapping(value)) return wrong('a mapping');
  const known = new Map(fieldsOf(shape).map((field) => [field.name, field.shape]));
  review.warnings.push(...unknownIn(value, fieldName(path), [...known.keys()]));
  const entries = Object.entries(value).map(([name, item]) => [
    name,
    normalize(item, known.get(name) ?? 'any', [...path, name], review),
  ]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

/** Gives each value of a spec its Go type, and drops nulls. Unknown fields are kept, with a warning. */
export function normalizeSpec(value: unknown, review: Review = { problems: [], warnings: [] }): ResourceSpec {
  return normalize(value, SPEC, ['spec'], review) ?? {};
}

/** The value as Go's JSON encoder writes it: with the fields in their order, and without the empty ones. */
export function withoutEmpty(value: unknown, shape: Shape): unknown {
  if (typeof shape === 'string' || value === undefined) return value;
  if (Array.isArray(shape)) return (value as unknown[]).map((item) => withoutEmpty(item, shape[0]));
  const known = fieldsOf(shape).map(({ name, shape: inner }) => {
    const item = withoutEmpty(Reflect.get(Object(value), name), inner);
    const isEmpty = inner !== 'bool?' && (!item || (Array.isArray(item) && item.length === 0));
    return [name, isEmpty ? undefined : item];
  });
  // The first spread sets the order, the second keeps unknown fields, and the third sets the values.
  return { ...Object.fromEntries(known), ...Object(value), ...Object.fromEntries(known) };
}

function goValue(value: unknown, shape: Shape, type: string): Value {
  if (Array.isArray(shape)) return ((value ?? []) as unknown[]).map((item) => goValue(item, shape[0], type));
  if (shape === 'int') return BigInt((value as number) ?? 0);
  if (typeof shape === 'string') return fromData(value ?? { string: '', bool: false, 'bool?': null, any: null }[shape]);
  if (value === undefined) return null;
  const fields = fieldsOf(shape).map(({ name, goName, shape: inner }): [string, Value] => [
    goName,
    goValue(Reflect.get(Object(value), name), inner, goName),
  ]);
  return new Struct(type, new Map(fields), fromData(withoutEmpty(value, shape), 'exact'));
}

/** The spec as templates see it in `.Hardware`. */
export function specByGoNames(value: ResourceSpec): Struct {
  const all = (goValue({ ...value, metadata: value.metadata ?? {} }, SPEC, 'Hardware') as Struct).fields;
  const fields: Dict = new Map([['Disks', (value.disks ?? []).map(({ device = '' }) => device)]]);
  for (const name of ['Interfaces', 'UserData', 'Metadata', 'VendorData']) fields.set(name, all.get(name) ?? null);
  return new Struct('Hardware', fields, fields);
}
