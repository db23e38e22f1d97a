import { z } from 'zod';

type Json = z.core.JSONSchema.JSONSchema;

export function jsonSchemaOf(schema: z.ZodType, io: 'input' | 'output'): Json {
  return z.toJSONSchema(schema, { io, unrepresentable: 'any' });
}

const isSchema = (value: unknown): value is Json => typeof value === 'object' && value !== null;
const choicesOf = (schema: Json): Json[] => (schema.anyOf ?? schema.oneOf)?.flatMap(choicesOf) ?? [schema];
const TYPE_WORDS: Record<string, string> = { string: 'text', object: 'mapping', array: 'list' };

function typeOf(schema: Json): string {
  const words = choicesOf(schema).flatMap(({ enum: values, const: value, type = 'any' }) => {
    const literals = values ?? (value === undefined ? undefined : [value]);
    return literals?.map((each) => `\`${each}\``) ?? [type].flat().map((each) => TYPE_WORDS[each] ?? each);
  });
  return [...new Set(words)].filter((word) => word !== 'null').join(', ');
}

/** A mapping that has been listed once is not listed again: disk selectors alone would fill the page. */
function* rowsOf(schema: Json, path: string, listed: Map<string, string>): Generator<string[]> {
  for (const { properties, required, items, additionalProperties } of choicesOf(schema)) {
    if (isSchema(items)) yield* rowsOf(items, `${path}[]`, listed);
    if (isSchema(additionalProperties)) yield* rowsOf(additionalProperties, `${path}.*`, listed);
    if (!properties) continue;
    const earlier = listed.get(JSON.stringify(properties));
    if (earlier) {
      yield [`\`${path}.…\``, '', `The fields of \`${earlier}\`.`];
      continue;
    }
    listed.set(JSON.stringify(properties), path);
    for (const [name, field] of Object.entries(properties)) {
      if (!isSchema(field)) continue;
      const own = path ? `${path}.${name}` : name;
      const hasDefault = field.default !== undefined;
      const notes = [
        required?.includes(name) && !hasDefault && !path.startsWith('status') ? 'Required.' : '',
        field.description ?? '',
        hasDefault
          ? `Default: \`${typeof field.default === 'string' ? field.default : JSON.stringify(field.default)}\`.`
          : '',
      ];
      yield [`\`${own}\``, typeOf(field), notes.filter(Boolean).join(' ')];
      yield* rowsOf(field, own, listed);
    }
  }
}

/** A Markdown table of a schema's fields, the nested ones included. */
export function fieldTable(schema: z.ZodType, path = '', listed = new Map<string, string>()): string {
  const rows = [...rowsOf(jsonSchemaOf(schema, 'output'), path, listed)];
  if (rows.length === 0) return '';
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [['Field', 'Type', 'Meaning'], ['---', '---', '---'], ...rows].map(line).join('\n');
}
