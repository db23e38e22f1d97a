import { type MergeRules, rivals } from '../../platform/records/merge.ts';

export const networkMerging: MergeRules = {
  displaced: (given, stored) => rivals(given, stored, 'interface', 'relays'),
  fields: {
    discovery: { expand: (given) => (typeof given === 'object' ? given : { enabled: given }) },
    // Only a managed network has a pool, and it is given one by default.
    dhcp: { displaced: ({ mode }, stored) => (mode && mode !== stored.mode ? ['range'] : []) },
  },
};
