import { type MergeRules, rivals } from '../../platform/records/merge.ts';

const SOURCES = ['url', 'official', 'file'];

export const imageMerging: MergeRules = {
  displaced(given, stored) {
    const others = rivals(given, stored, ...SOURCES);
    return others.length > 0 ? [...others, 'mirror', 'checksum'] : [];
  },
};
