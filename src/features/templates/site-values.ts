import type { SecretReference } from '../../contract/schema/secret.ts';
import type { ParameterValues } from '../../contract/schema/template.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { readSecret } from '../../platform/secrets/kind.ts';
import { defaultParameters } from './defaults.ts';

/** The site-wide values that planning reads. A rollout gives the ones that it was approved with. */
export interface SiteValues {
  /** The defaults of those of these parameters that have one. */
  defaults(names: string[]): Promise<ParameterValues>;
  /** Refuses a missing value. `field` is where the reference stands. */
  secret(reference: SecretReference, field: string): Promise<string>;
}

export const only = (values: ParameterValues, names: string[]): ParameterValues =>
  Object.fromEntries(names.filter((name) => Object.hasOwn(values, name)).map((name) => [name, values[name]]));

export function currentValues(db: Queryable): SiteValues {
  return {
    defaults: async (names) => (names.length > 0 ? only(await defaultParameters(db), names) : {}),
    secret: (reference, field) => readSecret(db, reference, field),
  };
}
