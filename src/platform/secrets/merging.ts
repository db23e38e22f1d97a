import { valueAt } from '../../contract/schema/private-fields.ts';
import type { MergeRules } from '../records/merge.ts';
import type { WriteOnlyFields } from '../records/write-only.ts';

export const secretMerging: MergeRules = { fields: { data: { values: { whole: true } } } };

export const secretValues: WriteOnlyFields = {
  paths: (spec) => Object.keys(Object(valueAt(spec, ['data']))).map((key) => ['data', key]),
  slot: (path) => path.join('.'),
  hint: 'Update the file, or set it with: ingot secret set',
};
