import { z } from 'zod';
import { anyText, someText } from '../../protocol/scalars.ts';
import { type Origin, place, type SourceDocument } from '../../records/files/origin.ts';
import type { Problem } from '../../schema/errors.ts';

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

/** A document that gives no record, only something to say. */
export function remark(
  { origin }: SourceDocument,
  findings: { problems?: Problem[]; warnings?: Problem[] },
): SourceDocument {
  return { value: undefined, origin, ...findings };
}

/** The origin of a converted document. `fields` gives, by the record's field, the one in the file. */
export function convertedOrigin(origin: Origin, fields: Record<string, string>): Origin {
  const lineOf = (field: string): number => place({ field, message: '' }, origin).line ?? 1;
  const lines = Object.entries(fields).map(([ours, theirs]) => [ours, lineOf(theirs)]);
  return { file: origin.file, fields, lines: { '': lineOf(''), ...Object.fromEntries(lines) } };
}
