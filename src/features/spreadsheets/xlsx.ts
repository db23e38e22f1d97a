import { posix } from 'node:path';
import { unzipSync } from 'fflate';
import { SaxesParser } from 'saxes';
import { IngotError, messageOf, refusal } from '../../contract/schema/errors.ts';
import type { Cell, Table, TableRow } from './table.ts';

// ECMA-376, part 1, section 18. Cells keep their stored types, because a number must not be mistaken for text.

const MAX_CONTENT_BYTES = 64 * 1024 * 1024;
const MAX_COLUMNS = 256;
const MAX_MERGED_ROWS = 1_000_000;

type Attributes = Record<string, string | undefined>;

/** Calls `each` as an element ends, with its own text and the names around it. Namespace prefixes are dropped. */
function walk(
  xml: Uint8Array | undefined,
  each: (name: string, attributes: Attributes, text: string, within: string[]) => void,
): void {
  if (!xml) return;
  const local = (name: string): string => name.slice(name.indexOf(':') + 1);
  const parser = new SaxesParser();
  const open: string[] = [];
  let text = '';
  const add = (more: string): void => {
    text += more;
  };
  parser.on('opentag', ({ name }) => {
    if (open.push(local(name)) > 100) throw new Error('its XML is nested too deeply');
    text = '';
  });
  parser.on('text', add);
  parser.on('cdata', add);
  parser.on('closetag', ({ attributes }) => {
    const plain = Object.entries(attributes).map(([name, value]) => [local(name), value]);
    each(open.pop() ?? '', Object.fromEntries(plain), text, open);
  });
  parser.write(new TextDecoder().decode(xml)).close();
}

const unescaped = (text: string): string =>
  text.replace(/_x([\dA-F]{4})_/gi, (_, code: string) => String.fromCharCode(Number.parseInt(code, 16)));

function sharedStrings(xml: Uint8Array | undefined): string[] {
  const strings: string[] = [];
  let runs = '';
  walk(xml, (name, _, text, within) => {
    // rPh is a reading aid for Japanese text.
    if (name === 't' && !within.includes('rPh')) runs += text;
    if (name !== 'si') return;
    strings.push(unescaped(runs));
    runs = '';
  });
  return strings;
}

/** `B7` is column 1 and row 7. */
function position(reference: string): { column: number; row: number } {
  const [, letters = '', row] = /^([A-Z]{1,3})(\d+)$/.exec(reference) ?? [];
  return {
    column: [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0) - 1,
    row: Number(row),
  };
}

function readSheet(xml: Uint8Array | undefined, strings: string[]): TableRow[] {
  const rows = new Map<number, Cell[]>();
  let [cells, content, line, column, merged]: [Cell[], string, number, number, number] = [[], '', 0, -1, 0];
  walk(xml, (name, { r, t: type = 'n', ref = '' }, text, within) => {
    if (name === 'v' || (name === 't' && !within.includes('rPh'))) content += text;
    else if (name === 'c') {
      column = r ? position(r).column : column + 1;
      const shown =
        type === 's' ? strings[Number(content)] : type === 'b' ? String(content === '1') : unescaped(content);
      if (content && column < MAX_COLUMNS)
        cells[column] = { text: shown ?? '', type: type === 'n' ? 'number' : type === 'e' ? 'error' : undefined };
      content = '';
    } else if (name === 'row') {
      line = Number(r ?? line + 1);
      if (cells.length > 0) rows.set(line, cells);
      [cells, column] = [[], -1];
    } else if (name === 'mergeCell') {
      // A cell that spans rows, such as a rack's gateway, applies to each of them.
      const [from, to] = ref.split(':').map(position);
      const cell = from && rows.get(from.row)?.[from.column];
      for (let row = from?.row ?? 0; cell && to && row <= to.row && merged++ < MAX_MERGED_ROWS; row++) {
        const spanned = rows.get(row);
        if (spanned) spanned[from.column] = cell;
      }
    }
  });
  return [...rows].map(([number, row]) => ({ line: number, cells: Array.from(row, (cell) => cell ?? { text: '' }) }));
}

function readSheets(data: Uint8Array, file: string | undefined): Table[] {
  let total = 0;
  const parts = unzipSync(data, {
    filter({ name, originalSize }) {
      if (!/^xl\/(_rels\/|worksheets\/)?[^/]+\.(xml|rels)$/i.test(name)) return false;
      total += originalSize;
      if (total <= MAX_CONTENT_BYTES) return true;
      throw refusal('too_large', [
        { file, message: 'this workbook unpacks to more than 64 MiB', hint: 'Save its sheet as CSV' },
      ]);
    },
  });
  if (!parts['xl/workbook.xml']) throw new Error('it is a zip file of another kind, such as .ods, .xlsb or .numbers');
  const paths = new Map<string | undefined, string>();
  let strings: string[] = [];
  walk(parts['xl/_rels/workbook.xml.rels'], (_, { Id, Type, Target = '' }) => {
    const path = posix.resolve('/xl', Target).slice(1);
    paths.set(Id, path);
    if (Type?.endsWith('/sharedStrings') && strings.length === 0) strings = sharedStrings(parts[path]);
  });
  const tables: Table[] = [];
  walk(parts['xl/workbook.xml'], (name, { name: sheet, id, state = 'visible' }) => {
    const path = paths.get(id) ?? '';
    if (name !== 'sheet' || state !== 'visible') return;
    tables.push({ sheet, rows: readSheet(parts[path], strings) });
    delete parts[path];
  });
  return tables;
}

/** The visible sheets of a workbook. */
export function readXlsx(data: Uint8Array, file: string | undefined): Table[] {
  try {
    return readSheets(data, file);
  } catch (error) {
    if (error instanceof IngotError) throw error;
    throw refusal('invalid', [
      { file, message: `this is not a whole xlsx workbook: ${messageOf(error)}`, hint: 'Save it as xlsx or CSV' },
    ]);
  }
}
