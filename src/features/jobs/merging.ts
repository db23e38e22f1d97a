import type { MergeRules } from '../../platform/records/merge.ts';

/** For claims and rollouts. Half of one selector and half of another would choose machines that nobody meant. */
export const workMerging: MergeRules = {
  fields: { selector: { whole: true }, params: { values: { whole: true } }, claims: { values: {} } },
  displaced: ({ template }, stored) => (template && template !== stored.template ? ['templateRevision'] : []),
};
