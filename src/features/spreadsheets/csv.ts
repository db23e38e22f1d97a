import { CsvError, parse } from 'csv-parse/sync';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import { decodeText } from '../../contract/schema/yaml.ts';
import type { SourceFile } from '../../platform/records/files/format.ts';
import { bestHeader, type ColumnMap, findHeader, MAX_TITLE_ROWS } from './columns.ts';
import type { Table, TableRow } from './table.ts';

const SEPARATORS = [',', ';', '\t', '|'];
const LOOKS_LIKE_RECORDS = /^[ \t]*[{[][ \t]*(["{\]}]|$)|^[ -]*"?(apiVersion|kind|metadata|spec|tasks|items)"? *:/m;
const SAMPLE_CHARACTERS = 65_536;

/** Unicode, or else the code page in which Excel saves CSV in the Americas and western Europe. */
function decodeTable(data: Uint8Array): { text: string; isGuessed: boolean } {
  try {
    return { text: decodeText(data), isGuessed: false };
  } catch (error) {
    if (!(error instanceof IngotError)) throw error;
    return { text: new TextDecoder('windows-1252').decode(data), isGuessed: true };
  }
}

function parseRows(text: string, separator: string, file: string | undefined): TableRow[] {
  const rows: TableRow[] = [];
  let line = 1;
  // A DOS program ends its file with a Ctrl-Z.
  const lines = text.replaceAll('\x1a', '').replace(/\r\n?/g, '\n');
  try {
    parse(lines, {
      delimiter: separator,
      record_delimiter: '\n',
      relax_column_count: true,
      relax_quotes: true,
      trim: true,
      on_record(record: string[], { lines: last }) {
        rows.push({ line, cells: record.map((cell) => ({ text: cell })) });
        line = last + 1;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const hint = 'Put quotes around the whole cell, and write a quote inside it twice';
    throw refusal('invalid', [{ file, line, message: 'a quote in this row is not closed where its cell ends', hint }]);
  }
  return rows;
}

/** Undefined if the file is not a table. Uses the separator that gives the top of the file the best header. */
export function readCsv({ name, data }: SourceFile, map: ColumnMap): Table[] | undefined {
  const { text, isGuessed } = decodeTable(data);
  const top = text.slice(0, SAMPLE_CHARACTERS);
  if (!text.trim() || LOOKS_LIKE_RECORDS.test(top) || /\.(ya?ml|json)$/i.test(name ?? '')) return undefined;
  const lines = top.split(/\r\n?|\n/, MAX_TITLE_ROWS);
  const headers = SEPARATORS.flatMap((separator) => {
    const rows = lines.map((row, line) => ({ line, cells: row.split(separator, 256).map((cell) => ({ text: cell })) }));
    const header = findHeader({ rows }, map);
    return header ? { ...header, separator } : [];
  });
  const separator = bestHeader(headers)?.separator;
  if (separator) return [{ rows: parseRows(text, separator, name), isGuessed }];
  return /\.(csv|tsv|tab|xlsx)$/i.test(name ?? '') ? [] : undefined;
}
