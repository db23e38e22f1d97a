import { structuredPatch } from 'diff';
import type { Change } from '../../contract/schema/change.ts';
import { MASK } from '../../contract/schema/record.ts';
import { printable } from './output.ts';

const isLongText = (value: unknown): boolean => typeof value === 'string' && value.includes('\n');

/** Text is quoted if it is empty, or starts or ends with a space. */
const formatValue = (value: unknown): string =>
  typeof value === 'string' && /^\S(.*\S)?$/.test(value) ? value : JSON.stringify(value);

function changedLines(before: unknown, after: unknown): string[] {
  const [was = '', now = ''] = [before, after].map((side) =>
    typeof side === 'string' ? side : (JSON.stringify(side) ?? ''),
  );
  const { hunks } = structuredPatch('', '', was, now, undefined, undefined, { context: 2 });
  return hunks.flatMap(({ lines }, index) => (index > 0 ? ['...', ...lines] : lines));
}

function linesOf({ field, old: before, new: after }: Change): string[] {
  const sign = before === undefined ? '+' : after === undefined ? '-' : '~';
  if (isLongText(before) || isLongText(after))
    return [`${sign} ${field}:`, ...changedLines(before, after).map((line) => `    ${line}`)];
  const values = [before, after].filter((value) => value !== undefined).map(formatValue);
  const isHidden = sign === '~' && before === after && String(before).includes(MASK);
  return [`${sign} ${field}: ${values.join(' -> ')}${isHidden ? ' (changed)' : ''}`];
}

/** Old and new values, indented below the line that names their record. */
export function printChanges(changes: Change[] = []): void {
  const lines = changes.flatMap(linesOf).map((line) => `  ${line}`);
  if (lines.length > 0) console.log(printable(lines.join('\n')));
}
