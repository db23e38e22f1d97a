export { confirmWorkflows, jobsAtRisk, powerWarnings, requireConsent, waitOf } from './confirmation.ts';
export { type Deleted, neededRule, type PendingWork, type PendingWorkSource, requireUnneeded } from './deletion.ts';
export {
  followed,
  holdsOwnWork,
  imported,
  MAX_STARTS,
  mayStart,
  outcomesOf,
  pauseAfterRestore,
  startJob,
  unconfirmed,
} from './jobs.ts';
export { workMerging } from './merging.ts';
export { holdNeeds, type Needs, needsOf, type WorkToPlan } from './needs.ts';
export { type CheckedWork, checkWork, lostSecrets, secretNames, secretParams, unmasked } from './work.ts';
