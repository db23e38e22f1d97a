import type { Queryable } from '../db/database.ts';
import type { Admission, Kind, Row, Submission } from './kind.ts';

type Check<Spec, Stored> = (row: Row<Spec, Stored>) => Promise<void>;

/** Checks and status fields that a feature adds to the kind of a lower feature, which then need not import it. */
export interface KindRule<Spec = unknown, Status = unknown, Stored = unknown> {
  /**
   * Sees a record that its kind has admitted, and may refuse it. The check that it returns runs if the record changed,
   * once all the request's records of the kind are written, and may also warn or refuse.
   */
  admit?(
    submission: Submission<Spec, Stored>,
    admission: Admission<Spec, Stored>,
  ): Promise<Check<Spec, Stored> | undefined>;
  /** Runs before the kind's own `deleting`. It may refuse, and cleans up what refers to the record. */
  deleting?: Kind<Spec, Status, Stored>['deleting'];
  /** More fields for the status of each row. */
  statuses?(db: Queryable, rows: Row<Spec, Stored>[]): Promise<Partial<Status>[]>;
}

/** The kind with these rules, which run in their order. */
export function withRules<Spec, Status, Stored>(
  kind: Kind<Spec, Status, Stored>,
  rules: NoInfer<KindRule<Spec, Status, Stored> | KindRule>[],
): Kind<Spec, Status, Stored> {
  return {
    ...kind,
    async admit(submission) {
      const admission = (await kind.admit?.(submission)) ?? { spec: submission.spec };
      const checks = [admission.stored];
      for (const rule of rules) checks.push(await rule.admit?.(submission, admission));
      const stored: Check<Spec, Stored> = async (row) => {
        for (const check of checks) await check?.(row);
      };
      return { ...admission, stored };
    },
    async deleting(...args) {
      for (const rule of [...rules, kind]) await rule.deleting?.(...args);
    },
    async statuses(db, rows) {
      const statuses = (await kind.statuses?.(db, rows)) ?? rows.map(({ status }) => status as unknown as Status);
      for (const rule of rules)
        for (const [at, fields] of (await rule.statuses?.(db, rows))?.entries() ?? [])
          statuses[at] = { ...statuses[at], ...fields } as Status;
      return statuses;
    },
  };
}
