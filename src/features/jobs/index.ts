export {
  confirmationNotice,
  confirmWorkflows,
  jobsAtRisk,
  MAX_NAMED,
  powerWarnings,
  requirePowerConfirmation,
} from './confirmation.ts';
export { type Fetches, fetchesOf, type JobOwner, MAX_PEERS } from './copies.ts';
export { type Deleted, neededRule, type PendingWork, type PendingWorkSource, requireUnneeded } from './deletion.ts';
export {
  awaitingConfirmation,
  hardwareIdsOf,
  hardwareNamesOf,
  importedJob,
  isInstalledByJob,
  lockRunningJobs,
  MAX_STARTS,
  mayStart,
  outcomesOf,
  pauseAfterRestore,
  retryIfFailed,
  startJob,
  withOutcome,
} from './jobs.ts';
export { lockNeeds, type Needs, needsOf, type WorkToPlan } from './needs.ts';
export {
  type CheckedWork,
  checkWork,
  lostSecrets,
  requireSecrets,
  secretNames,
  secretParams,
  unmasked,
  workMerging,
} from './work.ts';
