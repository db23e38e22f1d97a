import type { Hardware } from '../../../contract/schema/hardware.ts';
import { didYouMean } from '../../../contract/schema/suggest.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import type { Transaction } from '../../../platform/db/database.ts';
import type { Converted, FileFormat } from '../../../platform/records/files/format.ts';
import { place, type SourceDocument } from '../../../platform/records/files/origin.ts';
import { API_VERSION } from '../hardware/resource.ts';
import { condense } from '../warnings.ts';
import { BmcParts } from './bmc.ts';
import { convertHardware, convertLegacy, withEksFields } from './hardware.ts';
import { adoptUsed, type Sign } from './in-use.ts';
import { isLegacyHardware } from './legacy.ts';
import { envelopeWarnings, remark } from './resource.ts';
import { convertLooseTemplate, convertTemplate, convertTemplateConfig, readBareTemplate } from './template.ts';
import { convertWorkflow } from './workflow.ts';

const WITHOUT_EQUIVALENT = new Map(
  Object.entries({
    WorkflowRuleSet:
      'Ingot never starts a workflow on an unknown machine. Accept discovered machines, then create their workflows',
    Job: 'Ingot drives the BMC for a workflow by itself. By hand, use: ingot hardware power',
    Task: 'Ingot drives the BMC for a workflow by itself. By hand, use: ingot hardware power',
  }),
);

/** `group/version Kind` for a Kubernetes object, which Ingot's own records are not. */
function typeOf({ value }: SourceDocument): string | undefined {
  if (!isMapping(value) || typeof value.apiVersion !== 'string' || typeof value.kind !== 'string') return undefined;
  const isCore = value.apiVersion === 'v1' && /^(Secret|Namespace|ConfigMap)$/.test(value.kind);
  return isCore || /tinkerbell|\.(k8s\.io|x-k8s\.io|amazonaws\.com)\//.test(value.apiVersion)
    ? `${value.apiVersion} ${value.kind}`
    : undefined;
}

function unknownType(source: SourceDocument, type: string): SourceDocument {
  const [version = '', kind = ''] = type.split(' ');
  if (!version.includes('tinkerbell'))
    return remark(source, {
      warnings: [{ field: 'kind', message: `a ${kind} means nothing to Ingot, and is not imported` }],
    });
  const problem = version.endsWith('tinkerbell.org/v1alpha1')
    ? {
        field: 'kind',
        message: `${version} ${kind} has no equivalent in Ingot`,
        hint:
          WITHOUT_EQUIVALENT.get(kind) ??
          didYouMean(kind, version === API_VERSION ? ['Hardware', 'Template', 'Workflow'] : ['Machine']),
      }
    : { field: 'apiVersion', message: `${version} is not read`, hint: `Ingot reads ${API_VERSION}` };
  return remark(source, { problems: [problem] });
}

/** What `tink ... get --format json` prints. */
function unwrap(source: SourceDocument): SourceDocument[] {
  const { value, origin } = source;
  if (!isMapping(value) || Object.keys(value).join() !== 'data' || !Array.isArray(value.data)) return [source];
  const lines = value.data.map((): Record<string, number> => ({ '': 1 }));
  for (const [field, line] of Object.entries(origin.lines)) {
    const [, index, rest = ''] = /^data\[(\d+)\]\.?(.*)$/s.exec(field) ?? [];
    Object.assign(lines[Number(index)] ?? {}, { [rest]: line });
  }
  return value.data.map((item, index) => {
    // Ingot's own records have an `id` and a `name` added there.
    const { id: _, name: __, ...own } = Object(item);
    return { value: 'apiVersion' in own ? own : item, origin: { file: origin.file, lines: lines[index] ?? {} } };
  });
}

async function convert(
  tx: Transaction,
  given: SourceDocument[],
  expected: { kind?: string; name?: string },
): Promise<Converted> {
  const parts = new BmcParts(tx);
  const names = new Set<string>();
  const signs: Sign[] = [];
  const started = new Set<string>();
  const documents = given.flatMap(unwrap);
  const envelopes = documents.map((source) =>
    /tinkerbell\.org\/v1alpha1 | TinkerbellTemplateConfig$/.test(typeOf(source) ?? '')
      ? envelopeWarnings(source.value).map((warning) => place(warning, source.origin))
      : [],
  );
  /** Passes go in the order of references, so the files' order is free. */
  const pass = async (
    converterOf: (source: SourceDocument, type?: string) => SourceDocument | Promise<SourceDocument>,
  ): Promise<void> => {
    for (const [index, source] of documents.entries()) documents[index] = await converterOf(source, typeOf(source));
  };
  const hardware = (): Hardware[] =>
    documents.map(({ value }) => value as Hardware).filter((value) => value?.kind === 'Hardware');

  await pass((source, type) => {
    const kind = type === 'v1 Secret' ? 'Secret' : type === `bmc.${API_VERSION} Machine` ? 'Machine' : undefined;
    if (!kind) return source;
    if (!expected.kind || expected.kind === 'Hardware') return parts.store(source, kind);
    return remark(source, {
      problems: [
        {
          field: 'kind',
          message: `this is a ${kind}, not a ${expected.kind}`,
          hint: 'For a file of several kinds use: ingot apply -f FILE',
        },
      ],
    });
  });
  await pass((source, type) => {
    if (type === `${API_VERSION} Hardware`) return convertHardware(tx, source, parts, signs);
    if (type === `${API_VERSION} Template`) return convertTemplate(source);
    if (type?.endsWith(' TinkerbellTemplateConfig')) return convertTemplateConfig(source);
    if (type) return type === `${API_VERSION} Workflow` ? source : unknownType(source, type);
    if (source.headings) return withEksFields(source);
    return isLegacyHardware(source.value)
      ? convertLegacy(tx, source, names, signs)
      : (convertLooseTemplate(source) ?? source);
  });
  const machines = hardware();
  await pass((source, type) => (type ? convertWorkflow(tx, source, machines, { signs, started }) : source));
  const inUse = signs.filter(({ hardware, isWeak }) => !(isWeak && started.has(hardware)));
  documents.push(remark({ origin: { lines: {} } }, { warnings: await adoptUsed(tx, inUse, machines) }));
  const warnings = condense(
    documents.map((document, index) => [...(envelopes[index] ?? []), ...(document.warnings ?? [])]),
  );
  const dependents = await parts.dependents(new Set(machines.map(({ metadata }) => metadata?.name)));
  return {
    documents: [...documents.map((document, index) => ({ ...document, warnings: warnings[index] })), ...dependents],
    items: parts.items,
  };
}

/** Tinkerbell's files of every generation, and EKS Anywhere's. */
export const tinkerbellFiles: FileFormat = { read: readBareTemplate, convert };
