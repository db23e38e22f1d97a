import { IngotError, type Problem, refusal } from '../../schema/errors.ts';
import { isMapping } from '../../schema/validate.ts';
import { decodeText, readYaml, type YamlDocument } from '../../schema/yaml.ts';
import type { SourceDocument } from './origin.ts';

export interface SourceFile {
  name?: string;
  data: Uint8Array;
}

/** A list of records, bare or as `{items: [...]}` (which is what `list -o yaml` prints), is so many documents. */
function unlist({ value, lines }: YamlDocument): YamlDocument[] {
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

function readFile({ name, data }: SourceFile): SourceDocument[] {
  const documents = readYaml(decodeText(data, name), name);
  if (documents.length === 0) throw refusal('invalid', [{ file: name, message: 'holds no records' }]);
  return documents.flatMap(unlist).map(({ value, lines }) => ({ value, origin: { file: name, lines } }));
}

/** The documents in users' files. Throws with the problems of all the files that cannot be read. */
export function readFiles(files: SourceFile[]): SourceDocument[] {
  const problems: Problem[] = [];
  const documents = files.flatMap((file) => {
    try {
      return readFile(file);
    } catch (error) {
      if (!(error instanceof IngotError) || error.code !== 'invalid') throw error;
      problems.push(...error.problems);
      return [];
    }
  });
  if (problems.length > 0) throw refusal('invalid', problems);
  return documents;
}
