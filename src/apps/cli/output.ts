import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import { stringify } from 'csv-stringify/sync';
import { formatProblem, IngotError, type Problem } from '../../contract/schema/errors.ts';
import type { IngotRecord } from '../../contract/schema/record.ts';
import { toYaml } from '../../contract/schema/yaml.ts';

export const formats = ['table', 'json', 'yaml', 'csv'] as const;

export interface GlobalOptions {
  output?: (typeof formats)[number];
  /** tink's flag, which also sets `output`. */
  format?: string;
  headers: boolean;
  yes?: boolean;
}

export function globals(command: Command): GlobalOptions {
  return command.optsWithGlobals<GlobalOptions>();
}

/** Whether the output is for a person, as it is by default. */
export const isTable = (command: Command): boolean => (globals(command).output ?? 'table') === 'table';

export type Cell = string | number | undefined;
/** By heading. */
export type Columns<Item> = Record<string, (item: Item) => Cell>;

/** Replaces control characters, so that text from a record or a machine cannot control the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, '\ufffd');
}

export function formatTable(rows: Cell[][]): string {
  const cells = rows.map((row) =>
    row.map((cell) => printable(String(cell ?? '')).replace(/\s*[\n\t]\s*/g, ' ') || '-'),
  );
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('   ')
        .trimEnd(),
    )
    .join('\n');
}

function cellsOf<Item>(items: Item[], columns: Columns<Item>): Cell[][] {
  return items.map((item) => Object.values(columns).map((cell) => cell(item)));
}

export function tableOf<Item>(items: Item[], columns: Columns<Item>): string {
  return formatTable([Object.keys(columns).map((heading) => heading.toUpperCase()), ...cellsOf(items, columns)]);
}

/** Erases a line of progress on a terminal. */
export function clearLine(): void {
  if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
}

/** Scripts written for tink read `.data[].id`. */
function asTinkData(value: unknown): object {
  const { items = [value] } = value as { items?: unknown[] };
  return {
    data: (items as Partial<IngotRecord>[]).map((item) => ({
      id: item.metadata?.id,
      name: item.metadata?.name,
      ...item,
    })),
  };
}

/** A program that asks for JSON or YAML reads the error from stderr, so it gets no progress there. */
export function showsProgress(command: Command): boolean {
  const { output } = globals(command);
  return Boolean(process.stderr.isTTY) || (output !== 'json' && output !== 'yaml');
}

/** Prints `value` if JSON or YAML was asked for, and says whether it did. */
export function printData(command: Command, value: unknown): boolean {
  const { output, format } = globals(command);
  if (output === 'json') console.log(JSON.stringify(format ? asTinkData(value) : value, null, 2));
  if (output === 'yaml') process.stdout.write(toYaml(value));
  return output === 'json' || output === 'yaml';
}

/** `value` as JSON or YAML, or else `items` as a table or CSV. */
export function print<Item>(command: Command, value: unknown, items: Item[], columns: Columns<Item>): void {
  if (printData(command, value)) return;
  const { output, headers } = globals(command);
  if (output === 'csv') {
    const rows = [...(headers ? [Object.keys(columns)] : []), ...cellsOf(items, columns)];
    process.stdout.write(stringify(rows, { escape_formulas: true }));
  } else if (headers) console.log(tableOf(items, columns));
  else if (items.length > 0) console.log(formatTable(cellsOf(items, columns)));
}

export function printWarnings(warnings: Problem[] = []): void {
  for (const warning of warnings) console.error(printable(`warning: ${formatProblem(warning)}`));
}

/** True with --yes. With no terminal to ask on, false. */
export async function confirm(command: Command, question: string): Promise<boolean> {
  if (globals(command).yes) return true;
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${printable(question)} [y/N] `).catch(() => '');
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Sends a request, and again with the confirmation if the server wants one and the operator gives it. */
export async function confirmed<T>(command: Command, send: (yes: true | undefined) => Promise<T>): Promise<T> {
  try {
    return await send(globals(command).yes || undefined);
  } catch (error) {
    if (!(error instanceof IngotError && error.code === 'confirmation_required')) throw error;
    if (!(await confirm(command, `${error.problems.map(({ message }) => message).join('.\n')}. Go on?`))) throw error;
    return send(true);
  }
}

/** To the second. */
export function formatTime(time: string | undefined): string | undefined {
  return time?.replace(/\.\d+Z$/, 'Z');
}
