import { z } from 'zod';
import { asStored, mapValues } from '../../../contract/schema/collections.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { type Hardware, type HardwareSpec, hardwareSchema, macsOf } from '../../../contract/schema/hardware.ts';
import { API_VERSION, recordName } from '../../../contract/schema/record.ts';
import { parse } from '../../../contract/schema/validate.ts';
import { findHardware, hardwareKind, readHardware } from '../../../features/hardware/index.ts';
import { squash } from '../../../features/spreadsheets/index.ts';
import type { Review } from '../../../features/templates/index.ts';
import type { Transaction } from '../../../platform/db/database.ts';
import type { SourceDocument } from '../../../platform/records/files/origin.ts';
import { findRow, isUuid } from '../../../platform/records/store.ts';
import { convertSpec } from '../hardware/convert.ts';
import type { Resource, ResourceSpec } from '../hardware/resource.ts';
import { normalizeSpec } from '../hardware/shape.ts';
import { deriveSpec } from '../hardware/view.ts';
import { assumed } from '../warnings.ts';
import { withAgentId } from '../workers.ts';
import type { BmcParts } from './bmc-store.ts';
import { inUseField, netbootOffField, type Sign } from './in-use.ts';
import { legacySpec } from './legacy.ts';
import { convertedOrigin, isExported, objectMeta, refuse, SOURCE } from './resource.ts';

/** What the documents of one request share while they are converted. */
export interface Batch {
  tx: Transaction;
  bmcParts: BmcParts;
  signs: Sign[];
  /** The names and ids that legacy hardware has taken. */
  legacyNames: Set<string>;
  /** The machines on which a Workflow of this request will run. */
  started: Set<string>;
}

interface Imported {
  name: string;
  labels?: unknown;
  resource: Resource;
  /** What normalizing the resource has found. */
  review: Review;
  /** Gives the file's name for a field of the resource. */
  fieldOf(field: string): string;
  /** Whether a person wrote the file, so that the machine may be new. */
  isDraft: boolean;
}

function toRecord(source: SourceDocument, imported: Imported, signs: Sign[]): [SourceDocument & Review, HardwareSpec] {
  const { name, labels, resource, review, fieldOf, isDraft } = imported;
  const { spec, fields, problems, warnings } = convertSpec(resource.spec, name);
  const inFile = (problem: Problem): Problem => ({ ...problem, field: problem.field && fieldOf(problem.field) });
  // The document sets only the fields that the file sets. A host name that equals the record's name is not stored.
  Object.assign(spec, {
    arch: fields['spec.arch'] && spec.arch,
    hostname: fields['spec.hostname'] && (spec.hostname ?? null),
    tinkerbell: asStored({ ...resource }),
  });
  const stated = inUseField(resource, labels);
  const field = stated ?? netbootOffField(resource);
  if (field) signs.push({ hardware: name, field: fieldOf(field), origin: source.origin, isWeak: isDraft && !stated });
  const document = {
    source: SOURCE,
    value: { apiVersion: API_VERSION, kind: 'Hardware', metadata: { name, labels }, spec },
    origin: convertedOrigin(source.origin, mapValues({ ...fields, 'spec.bmc': 'spec.bmcRef' }, fieldOf)),
    problems: (review.problems.length > 0 ? review.problems : problems).map(inFile),
    warnings: [...review.warnings, ...warnings].map(inFile),
  };
  return [document, spec];
}

const hardwareResource = z.looseObject({ metadata: objectMeta, spec: z.unknown() });

export async function convertHardware(source: SourceDocument, { tx, bmcParts, signs }: Batch): Promise<SourceDocument> {
  const value = parse(hardwareResource, source.value);
  const { name, labels, namespace } = value.metadata;
  const { 'kubectl.kubernetes.io/last-applied-configuration': _, ...annotations } = value.metadata.annotations ?? {};
  const review: Review = { problems: [], warnings: [] };
  const resource: Resource = {
    metadata: {
      namespace: namespace || undefined,
      annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
    },
    spec: normalizeSpec(value.spec, review),
  };
  const imported: Imported = { name, labels, resource, review, fieldOf: (field) => field, isDraft: !isExported(value) };
  const [document, spec] = toRecord(source, imported, signs);

  const existing = (await findRow(tx, hardwareKind, name))?.spec;
  const other = (existing?.tinkerbell as Resource | undefined)?.metadata?.namespace;
  const sharesMac = existing && macsOf(existing).some((mac) => macsOf(spec).includes(mac));
  if (other && namespace && other !== namespace && !sharesMac) {
    const message = `is the name of another machine, from the namespace ${other}`;
    document.problems.push({ field: 'metadata.name', message, hint: 'Ingot has no namespaces, so rename one' });
  }
  if (resource.spec.bmcRef?.name) {
    const { bmc, waitsFor } = await bmcParts.resolve(resource);
    // While the Machine or the Secret is missing, a BMC from an earlier apply must not be removed.
    spec.bmc = bmc ?? existing?.bmc;
    const hint = 'Apply it too, now or later. If several namespaces have one of that name, give the namespace';
    if (waitsFor) document.warnings.push({ field: 'spec.bmcRef', message: `${waitsFor} is not known yet`, hint });
  }
  return document;
}

/** The id identifies the record, as in `tink`. A new record is named after its host name, unless that name is taken. */
export async function convertLegacy(source: SourceDocument, batch: Batch): Promise<SourceDocument> {
  const { tx, signs, legacyNames: names } = batch;
  const value = source.value as Record<string, unknown>;
  const id = String(value.id ?? '').toLowerCase();
  if (!isUuid(id)) refuse('id', id ? 'must be a UUID' : 'is required', 'Make one with uuidgen');
  if (names.has(id)) refuse('id', `${id} is defined twice`);
  const { spec: given, warnings, fieldOf } = legacySpec(value);
  const review: Review = { problems: [], warnings: [] };
  const spec: ResourceSpec = { agentID: id, ...normalizeSpec(given, review) };
  // The legacy format allowed any field in its metadata.
  review.warnings = review.warnings.filter(({ field }) => !field?.startsWith('spec.metadata'));

  const hostname =
    spec.interfaces?.find(({ dhcp }) => dhcp?.hostname)?.dhcp?.hostname ?? spec.metadata?.instance?.hostname ?? '';
  const existing = (await readHardware(tx, [id]))[0] ?? (await findHardware(tx, withAgentId(id)))[0];
  const isFree =
    recordName.safeParse(hostname).success && !names.has(hostname) && !(await findRow(tx, hardwareKind, hostname));
  const name = existing?.name ?? (isFree ? hostname : id);
  names.add(name).add(id);
  const [document] = toRecord(source, { name, resource: { spec }, review, fieldOf, isDraft: false }, signs);
  return { ...document, id, warnings: [...document.warnings, ...warnings] };
}

const EKS_HEADINGS = ['hostname', 'mac', 'ipaddress', 'netmask', 'gateway', 'nameservers', 'labels', 'disk'];

/** A row of EKS Anywhere's CSV also gets the constants that its templates can read. */
export function withEksFields(source: SourceDocument): SourceDocument {
  const headings = source.headings?.map(squash);
  if (!EKS_HEADINGS.every((heading) => headings?.includes(heading))) return source;
  const document = source.value as Hardware;
  const { data: own } = hardwareSchema.spec.safeParse(document.spec);
  if (!own) return source;
  const { firmware = 'uefi' } = own;
  const derived = deriveSpec(document.metadata.name, { ...own, firmware });
  const spec: ResourceSpec = {
    ...derived,
    interfaces: derived.interfaces?.map(({ dhcp }) => ({
      dhcp: { ...dhcp, lease_time: 4_294_967_294 },
      netboot: { allowPXE: true, allowWorkflow: true },
    })),
    metadata: { ...derived.metadata, facility: { facility_code: 'onprem', plan_slug: 'c2.medium.x86' } },
  };
  const tinkerbell = asStored({ metadata: { namespace: 'eksa-system' }, spec });
  const stated = own.firmware ? [] : [assumed('firmware', 'UEFI is assumed for a new machine, as in EKS Anywhere')];
  return {
    ...source,
    value: { ...document, spec: { ...document.spec, tinkerbell } },
    warnings: [...(source.warnings ?? []), ...stated],
    fit(value, stored, past) {
      const given = { ...Object(value.spec), firmware: own.firmware ?? Object(stored?.spec).firmware ?? firmware };
      const whole = { ...value, spec: given };
      return source.fit?.(whole, stored, past) ?? { value: whole, origin: source.origin };
    },
  };
}
