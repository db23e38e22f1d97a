import { normalizeMac, normalizePrefixed } from '../../contract/schema/addresses.ts';
import { type IngotError, refusal } from '../../contract/schema/errors.ts';
import type { Hardware } from '../../contract/schema/hardware.ts';
import { isOnSubnet } from '../../contract/schema/subnets.ts';
import type { Transaction } from '../../platform/db/database.ts';
import type { FileFormat, ReadOptions, SourceFile } from '../../platform/records/files/format.ts';
import type { SourceDocument } from '../../platform/records/files/origin.ts';
import { allNetworks } from '../networks/index.ts';
import {
  type ColumnMap,
  findHeader,
  type Header,
  hasMac,
  isListing,
  parseMap,
  reviewHeader,
  squash,
} from './columns.ts';
import { readCsv } from './csv.ts';
import { readRow } from './row.ts';
import type { Table } from './table.ts';
import { readXlsx } from './xlsx.ts';

function tablesOf(file: SourceFile, map: ColumnMap): Table[] | undefined {
  const magic = Buffer.from(file.data.subarray(0, 4)).toString('hex');
  if (magic === 'd0cf11e0') {
    const message = 'this is an xls workbook, or one with a password';
    throw refusal('invalid', [{ file: file.name, message, hint: 'Save it as xlsx or CSV, with no password' }]);
  }
  return magic === '504b0304' ? readXlsx(file.data, file.name) : readCsv(file, map);
}

/** Whether a row is a section title or a total. A machine's row that lacks its MAC must not be mistaken for one. */
function isRemark(texts: string[]): boolean {
  if (texts.some((text) => normalizeMac(text))) return false;
  return (
    (texts.length === 1 && /\s/.test(texts.join()) && !/[,;\t|]/.test(texts.join())) ||
    /^(grand |sub)?(total|sum|count)s?\b(?![-_.])/i.test(texts.join(' '))
  );
}

/** For recognising a header that is repeated further down. */
const rowKey = (texts: string[]): string => texts.map(squash).filter(Boolean).join();

function readTable(
  table: Table,
  header: Header,
  file: string | undefined,
  seen: Map<string, string>,
): SourceDocument[] {
  const at = (line: number) => ({ value: undefined, origin: { file, lines: { '': line } } });
  const rows = table.rows.slice(header.at + 1);
  const review = { ...at(table.rows[header.at]?.line ?? 1), ...reviewHeader(header, rows) };
  if (review.problems?.length) return [review];
  const { columns } = header;
  const headings = rowKey(columns.map(({ heading }) => heading));
  const sheet = { columns, file, isGuessed: table.isGuessed ?? false, isListing: isListing(columns) };
  const documents = rows.flatMap((row): SourceDocument[] => {
    const texts = row.cells.map(({ text }) => text.trim()).filter(Boolean);
    const isEmpty = texts.every((text) => /^[-=:`\s]*$/.test(text));
    if (isEmpty || rowKey(texts) === headings) return [];
    if (/^#(\s|[a-z][^!?/]*$)/i.test(row.cells[0]?.text ?? '') || isRemark(texts))
      return [{ ...at(row.line), warnings: [{ message: 'this row is a remark, not a machine, and is not imported' }] }];
    const { unique, ...document } = readRow(sheet, row);
    for (const [field, value] of unique) {
      const earlier = seen.get(value);
      if (earlier) document.problems.push({ field, message: `${value} is also in ${earlier}` });
      else seen.set(value, `row ${row.line}${table.sheet ? ` of ${table.sheet}` : ''}`);
    }
    return [document];
  });
  return [review, ...documents];
}

function read(file: SourceFile, options: ReadOptions): SourceDocument[] | undefined {
  const map = parseMap(options.map);
  const tables = tablesOf(file, map)?.map((table) => ({ table, header: findHeader(table, map) }));
  if (!tables) return undefined;
  const refuse = (message: string, hint?: string): IngotError =>
    refusal('invalid', [{ file: file.name, message, hint }]);
  const headings = tables.flatMap(({ header }) => header?.columns.map(({ heading }) => heading) ?? []).filter(Boolean);
  const found =
    headings.length > 0
      ? `The columns are: ${headings.join(', ')}`
      : 'A row of headings must come first, or after a title';
  const absent = [...map].find(([word]) => !headings.some((heading) => squash(heading) === word));
  if (absent) throw refuse(`--map names the column "${absent[1].column}", which is not there`, found);
  if (!tables.some(({ header }) => header && hasMac(header)))
    throw refuse('no column is headed MAC', `${found}. Name the one with the MACs: --map 'COLUMN=mac'`);

  const seen = new Map<string, string>();
  const documents = tables.flatMap(({ table, header }) => {
    const name = tables.length > 1 ? `${file.name ?? 'the workbook'} (${table.sheet})` : file.name;
    if (header && hasMac(header)) return readTable(table, header, name, seen);
    const warnings = table.rows.length > 0 ? [{ message: 'this sheet has no MAC column, and is not imported' }] : [];
    return { value: undefined, origin: { file: name, lines: {} }, warnings };
  });
  if (documents.every(({ value, problems }) => value === undefined && !problems?.length))
    throw refuse('has a header, but no machines');
  return documents;
}

/** An address with no netmask gets the prefix length of the Network that contains it. */
async function completeAddresses(tx: Transaction, documents: SourceDocument[]): Promise<void> {
  const bare = documents.flatMap((document) => {
    const nic =
      document.headings &&
      (document.value as Hardware).spec.interfaces.find(({ address }) => address && !address.includes('/'));
    return nic && !document.problems?.length ? nic : [];
  });
  if (bare.length === 0) return;
  const stored = await allNetworks(tx);
  const given = documents.map(({ value }) => Object(value)).filter(({ kind }) => kind === 'Network');
  const cidrs = [...given.map(({ spec }) => String(spec?.cidr)), ...stored.map(({ spec }) => spec.cidr)].flatMap(
    (cidr) => normalizePrefixed(cidr) ?? [],
  );
  for (const nic of bare) {
    const address = nic.address as string;
    const cidr = cidrs.find((each) => isOnSubnet(address, [each]));
    if (cidr) nic.address = `${address}/${cidr.split('/')[1]}`;
  }
}

/** Tables of machines: CSV, TSV and xlsx. */
export const inventoryFiles: FileFormat = {
  read,
  async convert(tx, documents) {
    await completeAddresses(tx, documents);
    return { documents, items: [] };
  },
};
