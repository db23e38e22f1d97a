import { basename } from 'node:path';
import { dump } from 'js-yaml';
import { z } from 'zod';
import type { Problem } from '../../../contract/schema/errors.ts';
import { API_VERSION, recordName } from '../../../contract/schema/record.ts';
import { isMapping, parse } from '../../../contract/schema/validate.ts';
import { decodeText } from '../../../contract/schema/yaml.ts';
import type { SourceFile } from '../../../platform/records/files/format.ts';
import type { SourceDocument } from '../../../platform/records/files/origin.ts';
import { TEXT_START } from '../templates/render.ts';
import { unknownIn } from '../warnings.ts';
import { convertedOrigin, objectMeta } from './resource.ts';

function template({ name, labels }: { name: string; labels?: unknown }, source: string): object {
  return {
    apiVersion: API_VERSION,
    kind: 'Template',
    metadata: { name, labels },
    spec: { format: 'tinkerbell', source },
  };
}

/** A bare template's name may be any text, or an expression. */
function nameOf(given: string | undefined, file: string | undefined): { name: string; warnings: Problem[] } {
  const wanted = given && !given.includes('{{') ? given : basename(file ?? 'template').replace(/\.\w+$/, '');
  const name = recordName.safeParse(wanted).data ?? wanted.replace(/[^\w.-]+/g, '-').replace(/^[_.-]+|[_.-]+$/g, '');
  const message = `is not a name that a record can have, so the template is called ${name}`;
  return { name, warnings: name === given ? [] : [{ field: 'name', message }] };
}

/** A file that is one template document. It is kept as text, since it may not be YAML until it is rendered. */
export function readBareTemplate({ name: file, data }: SourceFile): SourceDocument[] | undefined {
  const text = decodeText(data, file).replace(/\r\n?/g, '\n');
  const margin = /^( *)["']?\w+["']? *:/m.exec(text)?.[1] ?? '';
  const key = (names: string): RegExp => new RegExp(`^${margin}["']?(?:${names})["']? *:[ \\t]*(.*)`, 'm');
  if (!key('tasks').test(text) || key('apiVersion|kind|spec|metadata').test(text)) return undefined;
  const named = key('name').exec(text);
  const [, quoted, bare] = /^(?:["'](.*?)["']|(.*?))\s*,?(?:\s#.*)?$/.exec(named?.[1]?.slice(0, 1000) ?? '') ?? [];
  const { name, warnings } = nameOf(quoted ?? bare, file);
  const line = text.slice(0, named?.index ?? 0).split('\n').length;
  return [{ value: template({ name }, text), origin: { file, lines: { '': line, [TEXT_START]: 0 } }, warnings }];
}

const asText = (document: unknown): string => dump(document, { lineWidth: -1 });

/** Converts a template document in a list or on one line, and the legacy REST API's `{name, data}`. */
export function convertLooseTemplate(source: SourceDocument): SourceDocument {
  const { value, origin } = source;
  if (!isMapping(value) || 'kind' in value || 'spec' in value || 'metadata' in value) return source;
  const text = Array.isArray(value.tasks) ? asText(value) : 'name' in value && value.data;
  if (typeof text !== 'string') return source;
  const { name, warnings } = nameOf(value.name === undefined ? undefined : String(value.name), origin.file);
  return { value: template({ name }, text), origin: convertedOrigin(origin, {}), warnings };
}

const templateResource = z.looseObject({ metadata: objectMeta, spec: z.looseObject({ data: z.string() }) });
const templateConfig = z.looseObject({ metadata: objectMeta, spec: z.looseObject({ template: z.looseObject({}) }) });

/** Whether each line of `spec.data` is a line of the file. If so, the next field is at least that many lines later. */
function isBlock({ origin: { lines } }: SourceDocument, text: string): boolean {
  const start = lines['spec.data'] ?? Number.POSITIVE_INFINITY;
  const next = Object.values(lines).filter((line) => line > start);
  return lines['spec.data'] !== lines[''] && Math.min(...next) > start + text.trimEnd().split('\n').length;
}

export function convertTemplate(source: SourceDocument): SourceDocument {
  const { metadata, spec } = parse(templateResource, source.value);
  const origin = convertedOrigin(source.origin, { 'spec.source': 'spec.data' });
  if (isBlock(source, spec.data)) origin.lines[TEXT_START] = source.origin.lines['spec.data'] ?? 0;
  return { value: template(metadata, spec.data), origin, warnings: unknownIn(spec, 'spec', ['data']) };
}

/** EKS Anywhere's TinkerbellTemplateConfig has the template document as an object, not as text. */
export function convertTemplateConfig(source: SourceDocument): SourceDocument {
  const { metadata, spec } = parse(templateConfig, source.value);
  const origin = convertedOrigin(source.origin, {});
  return { value: template(metadata, asText(spec.template)), origin, warnings: unknownIn(spec, 'spec', ['template']) };
}
