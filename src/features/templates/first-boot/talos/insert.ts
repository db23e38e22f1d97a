import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../../../contract/schema/collections.ts';
import { IngotError } from '../../../../contract/schema/errors.ts';
import { withValueAt } from '../../../../contract/schema/private-fields.ts';
import { readYaml, toYaml, type YamlDocument } from '../../../../contract/schema/yaml.ts';

function valuesOf(text: string): unknown[] | undefined {
  try {
    return readYaml(text).map(({ value }) => value);
  } catch (error) {
    if (error instanceof IngotError) return undefined;
    throw error;
  }
}

/**
 * The text with lines for `machine.network.interfaces` added. Talos takes one document with `machine`, and writing that
 * anew would lose its comments and could change the type of a scalar. Undefined if the text has no place for lines.
 */
export function withInterfaces(text: string, main: YamlDocument, interfaces: object[]): string | undefined {
  const rows = text.split(/(?<=\n)/);
  const rowOf = (field: string): number => (main.lines[field] ?? 0) - 1;
  const indentOf = (field: string): string => /^ */.exec(rows[rowOf(field)] ?? '')?.[0] ?? '';
  const hasNetwork = rowOf('machine.network') >= 0;
  const parent = hasNetwork ? 'machine.network' : 'machine';
  const child = Object.keys(main.lines).find((field) => field.startsWith(`${parent}.`));
  const indent = child ? indentOf(child) : `${indentOf(parent)}    `;
  const end = text.includes('\r\n') ? '\r\n' : '\n';
  const added = toYaml(hasNetwork ? { interfaces } : { network: { interfaces } }).replace(
    /(.*)\n/g,
    `${indent}$1${end}`,
  );

  const edited = rows.map((row, index) => {
    if (index === rowOf(parent)) return row.replace(/: +(\{ *\}|null|~)/, ':').replace(/(?<!\n)$/, end) + added;
    return index === rowOf('machine.network.interfaces') ? '' : row;
  });
  const result = edited.join('');
  const wanted = withValueAt(main.value, ['machine', 'network', 'interfaces'], asStored(interfaces));
  const expected = valuesOf(text)?.map((value) => (isDeepStrictEqual(value, main.value) ? wanted : value));
  return isDeepStrictEqual(valuesOf(result), expected) ? result : undefined;
}
