import { CsvError, parse } from 'csv-parse/sync';
import { IngotError, refusal } from '../../contract/schema/errors.ts';
import { decodeText } from '../../contract/schema/yaml.ts';
import type { Table, TableRow } from './table.ts';

export const SEPARATORS = [',', ';', '\t', '|'];

/** Unicode, or else the code page in which Excel saves CSV in the Americas and western Europe. */
export function decodeTable(data: Uint8Array): { text: string; isGuessed: boolean } {
  try {
    return { text: decodeText(data), isGuessed: false };
  } catch (error) {
    if (!(error instanceof IngotError)) throw error;
    return { text: new TextDecoder('windows-1252').decode(data), isGuessed: true };
  }
}

export function readCsv(text: string, separator: string, file: string | undefined): Table {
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
  return { rows };
}
