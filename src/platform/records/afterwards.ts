import type { Kind, Submission } from './kind.ts';

/**
 * The kind with one more check. `prepare` sees each record with the spec that is about to be stored. What it returns
 * runs if the record changed, once all the request's records of the kind are written, and may warn or refuse.
 */
export function checkedAfterwards<Spec, Status, Stored>(
  kind: Kind<Spec, Status, Stored>,
  prepare: (submission: Submission<Spec, Stored>) => (() => Promise<void>) | undefined,
): Kind<Spec, Status, Stored> {
  return {
    ...kind,
    async admit(submission) {
      const admission = await kind.admit(submission);
      const check = prepare({ ...submission, spec: admission.spec });
      return {
        ...admission,
        async stored(row) {
          await admission.stored?.(row);
          await check?.();
        },
      };
    },
  };
}
