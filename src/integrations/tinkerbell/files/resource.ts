import { z } from 'zod';
import { anyText, someText } from '../../../contract/protocol/scalars.ts';
import { mapValues } from '../../../contract/schema/collections.ts';
import { type Problem, refusal } from '../../../contract/schema/errors.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { type Origin, place, type SourceDocument } from '../../../platform/records/files/origin.ts';
import { unhonoured, unknownIn } from '../warnings.ts';

export const textMap = z
  .record(
    z.string(),
    anyText.nullable().transform((value) => value ?? ''),
  )
  .nullish();

/** Kubernetes objects carry many fields that mean nothing here, and null for what is unset. */
export const objectMeta = z.looseObject({
  name: someText,
  namespace: anyText.nullish(),
  labels: textMap,
  annotations: z.record(z.string(), anyText.nullable()).nullish(),
});

/** Apply remembers the fields from Tinkerbell's files under this name, separately from those of Ingot's own files. */
export const SOURCE = 'tinkerbell';

const KUBERNETES_FIELDS = [
  ...['generateName', 'uid', 'resourceVersion', 'generation', 'selfLink', 'managedFields'],
  ...['creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds', 'ownerReferences', 'finalizers'],
];

export const DISABLED_ANNOTATION = 'tinkerbell.org/disabled';
export const DISABLED_FIELD = `metadata.annotations.${DISABLED_ANNOTATION}`;

/** In Go, an empty value is the same as none. */
const isSet = (value: unknown): boolean =>
  typeof value === 'object' ? Object.values(value ?? {}).some(isSet) : Boolean(value);

/** Whether the object was exported from a cluster. */
export const isExported = ({ metadata, status }: Record<string, unknown>): boolean =>
  isSet([Object(metadata).uid, Object(metadata).resourceVersion, status]);

/** Warnings for the fields outside an object's spec. */
export function envelopeWarnings(value: unknown): Problem[] {
  const { kind, metadata, status } = isMapping(value) ? value : {};
  const warnings = [
    ...unknownIn(value, '', ['apiVersion', 'kind', 'metadata', 'spec', 'status']),
    ...unknownIn(metadata, 'metadata', [...Object.keys(objectMeta.shape), ...KUBERNETES_FIELDS]),
  ];
  if (kind === 'Workflow') return warnings;
  if (isSet(status)) warnings.push(unhonoured('status', 'Ingot keeps its own'));
  if (DISABLED_ANNOTATION in Object(Object(metadata).annotations))
    warnings.push(unhonoured(DISABLED_FIELD, 'to leave a machine alone, use "ingot hardware protect"'));
  return warnings;
}

/** Refuses the document that is being converted. The request's other documents are still checked. */
export function refuse(field: string, message: string, hint?: string): never {
  throw refusal('invalid', [{ field, message, hint }]);
}

/** The result for a document that gives no record. */
export function noRecord({ origin }: SourceDocument, warnings: Problem[]): SourceDocument {
  return { value: undefined, origin, warnings };
}

/** `fields` maps each field of the converted record to its field in the file. The name and labels need no mapping. */
export function convertedOrigin(origin: Origin, fields: Record<string, string>): Origin {
  const lineOf = (field: string): number => place({ field, message: '' }, origin).line ?? 1;
  const lines = mapValues(fields, lineOf);
  const shared = Object.entries(origin.lines).filter(([field]) => /^metadata\.(name|labels)/.test(field));
  return { file: origin.file, fields, lines: { '': lineOf(''), ...Object.fromEntries(shared), ...lines } };
}
