import { z } from 'zod';
import { anyText, someText } from '../../../contract/protocol/scalars.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { isMapping } from '../../../contract/schema/validate.ts';
import { type Origin, place, type SourceDocument } from '../../../platform/records/files/origin.ts';
import { isSet, unhonoured, unknownIn } from '../warnings.ts';

/** Kubernetes objects carry many fields that mean nothing here, and null for what is unset. */
export const objectMeta = z.looseObject({
  name: someText,
  namespace: anyText.nullish(),
  labels: z
    .record(
      z.string(),
      anyText.nullable().transform((value) => value ?? ''),
    )
    .nullish(),
  annotations: z.record(z.string(), anyText.nullable()).nullish(),
});

/** What Tinkerbell's files said of a machine is remembered under this name, apart from what Ingot's own said. */
export const SOURCE = 'tinkerbell';

const KUBERNETES_FIELDS = [
  ...['generateName', 'uid', 'resourceVersion', 'generation', 'selfLink', 'managedFields'],
  ...['creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds', 'ownerReferences', 'finalizers'],
];

export const DISABLED_ANNOTATION = 'tinkerbell.org/disabled';

/** Whether it came out of a cluster. */
export const isExported = ({ metadata, status }: Record<string, unknown>): boolean =>
  isSet([Object(metadata).uid, Object(metadata).resourceVersion, status]);

/** What there is to say of the fields around an object's spec. */
export function envelopeWarnings(value: unknown): Problem[] {
  const { kind, metadata, status } = isMapping(value) ? value : {};
  const warnings = [
    ...unknownIn(value, '', ['apiVersion', 'kind', 'metadata', 'spec', 'status']),
    ...unknownIn(metadata, 'metadata', [...Object.keys(objectMeta.shape), ...KUBERNETES_FIELDS]),
  ];
  if (kind === 'Workflow') return warnings;
  if (isSet(status)) warnings.push(unhonoured('status', 'Ingot keeps its own'));
  if (DISABLED_ANNOTATION in Object(Object(metadata).annotations))
    warnings.push(
      unhonoured(
        `metadata.annotations.${DISABLED_ANNOTATION}`,
        'to leave a machine alone, use "ingot hardware protect"',
      ),
    );
  return warnings;
}

/** A document that gives no record, only something to say. */
export function remark(
  { origin }: Pick<SourceDocument, 'origin'>,
  findings: { problems?: Problem[]; warnings?: Problem[] },
): SourceDocument {
  return { value: undefined, origin, ...findings };
}

/** The origin of a converted document. `fields` gives, by the record's field, the one in the file; `metadata` is the same. */
export function convertedOrigin(origin: Origin, fields: Record<string, string>): Origin {
  const lineOf = (field: string): number => place({ field, message: '' }, origin).line ?? 1;
  const lines = Object.entries(fields).map(([ours, theirs]) => [ours, lineOf(theirs)]);
  const shared = Object.entries(origin.lines).filter(([field]) => /^metadata\.(name|labels)/.test(field));
  return { file: origin.file, fields, lines: { '': lineOf(''), ...Object.fromEntries([...shared, ...lines]) } };
}
