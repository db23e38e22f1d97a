import { z } from 'zod';
import type { Problem } from '../../../contract/schema/errors.ts';
import { type Hardware, type HardwareSpec, hardwareSchema, macsOf } from '../../../contract/schema/hardware.ts';
import { API_VERSION, recordName } from '../../../contract/schema/record.ts';
import { asStored } from '../../../contract/schema/stored.ts';
import { validate } from '../../../contract/schema/validate.ts';
import { findHardware, hardwareKind, readHardware } from '../../../features/hardware/index.ts';
import { squash } from '../../../features/spreadsheets/index.ts';
import type { Queryable } from '../../../platform/db/database.ts';
import { place, type SourceDocument } from '../../../platform/records/files/origin.ts';
import { findRow, isUuid } from '../../../platform/records/store.ts';
import { convertSpec } from '../hardware/convert.ts';
import type { Resource, ResourceSpec } from '../hardware/resource.ts';
import { type Complaints, tidySpec } from '../hardware/shape.ts';
import { deriveSpec } from '../hardware/view.ts';
import { assumed } from '../warnings.ts';
import { withAgentId } from '../workers.ts';
import type { BmcParts } from './bmc.ts';
import { netbootSwitch, type Sign, statedUse } from './in-use.ts';
import { legacySpec } from './legacy.ts';
import { convertedOrigin, isExported, objectMeta, remark, SOURCE } from './resource.ts';

interface Imported {
  name: string;
  labels?: unknown;
  resource: Resource;
  complaints: Complaints;
  /** What the file calls a field of the resource. */
  fieldOf(field: string): string;
  /** Whether a person wrote it, for a machine that may be new. */
  isDraft: boolean;
}

function record(
  source: SourceDocument,
  { name, labels, resource, complaints, fieldOf, isDraft }: Imported,
  signs: Sign[],
): SourceDocument & { spec: HardwareSpec } {
  const { spec, fields, problems, warnings } = convertSpec(resource.spec, name);
  const inFile = (problem: Problem): Problem =>
    place({ ...problem, field: problem.field && fieldOf(problem.field) }, source.origin);
  const sources = Object.entries({ ...fields, 'spec.bmc': 'spec.bmcRef' }).map(([ours, theirs]) => [
    ours,
    fieldOf(theirs),
  ]);
  // The document names only what the file does. A host name that is the record's name is not stored.
  Object.assign(spec, {
    arch: fields['spec.arch'] && spec.arch,
    hostname: fields['spec.hostname'] && (spec.hostname ?? null),
    tinkerbell: asStored({ ...resource }),
  });
  const stated = statedUse(resource, labels);
  const field = stated ?? netbootSwitch(resource);
  if (field) signs.push({ hardware: name, place: inFile({ field, message: '' }), isWeak: isDraft && !stated });
  return {
    spec,
    source: SOURCE,
    value: { apiVersion: API_VERSION, kind: 'Hardware', metadata: { name, labels }, spec },
    origin: convertedOrigin(source.origin, Object.fromEntries(sources)),
    problems: (complaints.problems.length > 0 ? complaints.problems : problems).map(inFile),
    warnings: [...complaints.unknown, ...warnings].map(inFile),
  };
}

const hardwareResource = z.looseObject({ metadata: objectMeta, spec: z.unknown() });

export async function convertHardware(
  db: Queryable,
  source: SourceDocument,
  parts: BmcParts,
  signs: Sign[],
): Promise<SourceDocument> {
  const { value, problems } = validate(hardwareResource, source.value);
  if (problems) return remark(source, { problems });
  const { name, labels, namespace } = value.metadata;
  const { 'kubectl.kubernetes.io/last-applied-configuration': _, ...annotations } = value.metadata.annotations ?? {};
  const complaints: Complaints = { problems: [], unknown: [] };
  const resource: Resource = {
    metadata: {
      namespace: namespace || undefined,
      annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
    },
    spec: tidySpec(value.spec, complaints),
  };
  const imported = { name, labels, resource, complaints, isDraft: !isExported(value) };
  const { spec, ...document } = record(source, { ...imported, fieldOf: (field) => field }, signs);

  const existing = await findRow(db, hardwareKind, name);
  const other = (existing?.spec.tinkerbell as Resource | undefined)?.metadata?.namespace;
  if (
    existing &&
    other &&
    namespace &&
    other !== namespace &&
    !macsOf(existing.spec).some((mac) => macsOf(spec).includes(mac))
  ) {
    const message = `is the name of another machine, from the namespace ${other}`;
    document.problems?.push(
      place({ field: 'metadata.name', message, hint: 'Ingot has no namespaces, so rename one' }, source.origin),
    );
  }
  if (resource.spec.bmcRef?.name) {
    const { bmc, waitsFor } = await parts.resolve(resource);
    // While a part is missing, a BMC that the file gave before must not count as taken out.
    spec.bmc = bmc ?? existing?.spec.bmc;
    if (waitsFor)
      document.warnings?.push(
        place(
          {
            field: 'spec.bmcRef',
            message: `${waitsFor} is not known yet`,
            hint: 'Apply it too, now or later. If several namespaces have one of that name, give the namespace',
          },
          source.origin,
        ),
      );
  }
  return document;
}

/** The id names the record, as it did for `tink`. A new one is called by its host name, unless that is taken. */
export async function convertLegacy(
  db: Queryable,
  source: SourceDocument,
  names: Set<string>,
  signs: Sign[],
): Promise<SourceDocument> {
  const value = source.value as Record<string, unknown>;
  const id = String(value.id ?? '').toLowerCase();
  if (!isUuid(id))
    return remark(source, {
      problems: [{ field: 'id', message: id ? 'must be a UUID' : 'is required', hint: 'Make one with uuidgen' }],
    });
  const { spec: given, warnings, fieldOf } = legacySpec(value);
  const complaints: Complaints = { problems: [], unknown: [] };
  const spec: ResourceSpec = { agentID: id, ...tidySpec(given, complaints) };
  // Its metadata was free-form.
  complaints.unknown = complaints.unknown.filter(({ field }) => !field?.startsWith('spec.metadata'));

  const hostname =
    spec.interfaces?.find(({ dhcp }) => dhcp?.hostname)?.dhcp?.hostname ?? spec.metadata?.instance?.hostname ?? '';
  const [existing] = [...(await readHardware(db, [id])), ...(await findHardware(db, withAgentId(id)))];
  const isFree =
    recordName.safeParse(hostname).success && !names.has(hostname) && !(await findRow(db, hardwareKind, hostname));
  const name = existing?.name ?? (isFree ? hostname : id);
  if (names.has(id)) return remark(source, { problems: [{ field: 'id', message: `${id} is defined twice` }] });
  names.add(name).add(id);
  const converted = record(source, { name, resource: { spec }, complaints, fieldOf, isDraft: false }, signs);
  converted.warnings?.push(...warnings.map((warning) => place(warning, source.origin)));
  return { ...converted, id };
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
