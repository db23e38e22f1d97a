import { IngotError, type Problem, refusal } from '../../../contract/schema/errors.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { decodeText, readYaml, type YamlDocument } from '../../../contract/schema/yaml.ts';
import type { FileFormat, ReadOptions, SourceFile } from './format.ts';
import type { SourceDocument } from './origin.ts';

/** A list of records, bare or as `{items: [...]}` (as `list -o yaml` prints it), becomes one document for each. */
function splitList({ value, lines }: YamlDocument): YamlDocument[] {
  const wrapped = isMapping(value) && !('spec' in value);
  const items = wrapped ? value.items : value;
  if (!Array.isArray(items)) return [{ value, lines }];
  const documents = items.map((item): YamlDocument => ({ value: item, lines: {} }));
  const prefix = wrapped ? /^items\[(\d+)\]\.?(.*)$/s : /^\[(\d+)\]\.?(.*)$/s;
  for (const [field, line] of Object.entries(lines)) {
    const [, index, rest = ''] = prefix.exec(field) ?? [];
    const document = documents[Number(index)];
    if (document) document.lines[rest] = line;
  }
  return documents;
}

/** One JSON object on each line, as programs print lists. */
function readJsonLines(text: string, file?: string): YamlDocument[] | undefined {
  const rows = text.split(/\r\n?|\n/);
  const filled = rows.filter((row) => row.trim());
  if (filled.length < 2 || !filled.every((row) => row.startsWith('{"') && row.trimEnd().endsWith('}')))
    return undefined;
  return rows.flatMap((row, index) => {
    try {
      return readYaml(row, file).map(({ value }) => ({ value, lines: { '': index + 1 } }));
    } catch (error) {
      if (error instanceof IngotError) for (const problem of error.problems) problem.line = index + 1;
      throw error;
    }
  });
}

function readFile(file: SourceFile, formats: FileFormat[], options: ReadOptions): SourceDocument[] {
  for (const format of formats) {
    const documents = format.read?.(file, options);
    if (documents) return documents;
  }
  const { name, data } = file;
  const text = decodeText(data, name);
  const documents = readJsonLines(text, name) ?? readYaml(text, name);
  if (documents.length === 0) throw refusal('invalid', [{ file: name, message: 'holds no records' }]);
  return documents.flatMap(splitList).map(({ value, lines }) => ({ value, origin: { file: name, lines } }));
}

/** The documents in users' files. Throws with the problems of all the files that cannot be read. */
export function readFiles(
  files: SourceFile[],
  formats: FileFormat[] = [],
  options: ReadOptions = {},
): SourceDocument[] {
  const problems: Problem[] = [];
  const documents = files.flatMap((file) => {
    try {
      return readFile(file, formats, options);
    } catch (error) {
      if (!(error instanceof IngotError) || error.code !== 'invalid') throw error;
      problems.push(...error.problems);
      return [];
    }
  });
  if (problems.length > 0) throw refusal('invalid', problems);
  return documents;
}
