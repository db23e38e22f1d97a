import { type ErrorCode, type Problem, refusal } from '../../contract/schema/errors.ts';
import { MASK } from '../../contract/schema/record.ts';
import { DEFAULT_WORKER, type ParameterValues, type StoredTemplateSpec } from '../../contract/schema/template.ts';
import type { WorkflowStatus } from '../../contract/schema/workflow.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Row } from '../../platform/records/kind.ts';
import type { MergeRules } from '../../platform/records/merge.ts';
import { unmaskSpec } from '../../platform/records/private.ts';
import { requireRow } from '../../platform/records/store.ts';
import {
  checkConfigEarly,
  currentValues,
  defaultParameters,
  loadRevision,
  resolveParameters,
  type Secrets,
  secretsAmong,
  templateKind,
} from '../templates/index.ts';
import { readStoredSecrets } from '../workflows/index.ts';

/** What a claim or a rollout runs on each of its machines. */
interface Work {
  template: string;
  templateRevision?: number;
  params?: ParameterValues;
}

/** A selector is replaced whole, because a mix of two would match machines that nobody meant. */
export const workMerging: MergeRules = {
  fields: { selector: { whole: true }, params: { values: { whole: true } }, claims: { values: {} } },
  displaced: ({ template }, stored) => (template && template !== stored.template ? ['templateRevision'] : []),
};

export interface CheckedWork {
  template: WorkflowStatus['template'];
  source: StoredTemplateSpec;
  /** With the secret ones masked. */
  params: ParameterValues | undefined;
  /** For the row's `secrets` column. */
  secrets: { params?: Secrets };
}

export const secretParams = (row: Pick<Row, 'secrets'> | undefined): Secrets => (row?.secrets.params ?? {}) as Secrets;

/** The parameters with their secret values, for a workflow. */
export function unmasked(params: ParameterValues | undefined, row: Pick<Row, 'secrets'>): ParameterValues | undefined {
  return params && { ...unmaskSpec({ spec: { params }, secrets: row.secrets }).params, ...secretParams(row) };
}

/** A problem for each masked parameter that has no stored value, as in a record exported from another database. */
export function lostSecrets(params: ParameterValues = {}, row: Pick<Row, 'secrets'>): Problem[] {
  return Object.entries(unmasked(params, row) ?? {})
    .filter(([, value]) => value === MASK)
    .map(([name]) => ({
      field: `spec.params.${name}`,
      message: 'is masked, and no value is stored',
      hint: 'Apply the record with the real value',
    }));
}

export function requireSecrets(code: ErrorCode, params: ParameterValues | undefined, row: Pick<Row, 'secrets'>): void {
  const lost = lostSecrets(params, row);
  if (lost.length > 0) throw refusal(code, lost);
}

/** The names of the secret parameters. A template in another format declares none, so there the names decide. */
export function secretNames(source: StoredTemplateSpec, params: ParameterValues = {}): string[] {
  if ('source' in source) return Object.keys(secretsAmong(params));
  return Object.entries(source.parameters ?? {}).flatMap(([name, parameter]) => (parameter?.secret ? name : []));
}

/**
 * Checks all that does not depend on the machine, and separates the secrets. `kept` supplies the masked and absent
 * secrets. With `warn`, problems in the values are only warnings.
 */
export async function checkWork(
  db: Queryable,
  work: Work,
  kept: Secrets,
  warn?: (problem: Problem) => void,
): Promise<CheckedWork> {
  const row = await requireRow(db, templateKind, work.template, { field: 'spec.template' });
  const template = { id: row.id, name: row.name, revision: work.templateRevision ?? row.revision };
  const { spec: source } = await loadRevision(db, row, template.revision);
  const params = { ...work.params };
  const secrets: Secrets = {};
  for (const name of secretNames(source, { ...kept, ...params })) {
    const given = params[name] ?? MASK;
    const value = given === MASK ? kept[name] : given;
    // A reference to a Secret record stays as it is. The check below refuses any other list or mapping.
    if (value === undefined || typeof value === 'object') continue;
    secrets[name] = String(value);
    params[name] = MASK;
  }
  const some = <T extends object>(values: T): T | undefined => (Object.keys(values).length > 0 ? values : undefined);
  const checked = { template, source, params: some(params), secrets: { params: some(secrets) } };
  if ('source' in source) return checked;

  const stored = await readStoredSecrets(currentValues(db), source, params);
  const { values, problems } = resolveParameters(source.parameters ?? {}, stored.params, await defaultParameters(db));
  problems.push(...stored.problems);
  if (problems.length === 0) problems.push(...checkConfigEarly(source, values, secrets));
  const other = source.tasks.find(({ worker = DEFAULT_WORKER }) => worker !== DEFAULT_WORKER);
  if (other) {
    const message = `${row.name} needs a second machine for its worker "${other.worker}", and here each works alone`;
    problems.push({ field: 'spec.template', message, hint: 'Run it with: ingot workflow create' });
  }
  if (warn) problems.forEach(warn);
  else if (problems.length > 0) throw refusal('invalid', problems);
  return checked;
}
