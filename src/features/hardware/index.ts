export {
  allowsSql,
  availabilityOf,
  blockerOf,
  blockerProblem,
  isClean,
  problemWith,
  requireAllowed,
  wasWiped,
} from './availability.ts';
export { addDiscovered, deleteAbandoned, discoveredName, lookalike, unreviewedDiscoveries } from './discovered.ts';
export { erasureRoutes } from './erasures.ts';
export { type FreeMachine, freeMachines, lockIfUnchanged, poolVersion, type Search } from './free.ts';
export { holderOf, holdersOf } from './identifiers.ts';
export { bmcSecretRule, type HardwareRule, hardwareKind } from './kind.ts';
export { interfaceList, isDefaultRoute, leavesGateway } from './merging.ts';
export { hardwareMetrics } from './metrics.ts';
export { OBSERVED_TOPIC, observe } from './observations.ts';
export {
  addToClaim,
  dueForWipe,
  hasPasswordInSecret,
  notePasswordAccess,
  notePowerCut,
  releaseFromClaim,
  takeFromPool,
  withoutPowerOff,
} from './pool.ts';
export { KEEPING_RECOVERY_KEYS, recoveryKeyRoute, recoveryKeyRule, storeRecoveryKey } from './recovery-keys.ts';
export { checkSelector, inventoryColumn, labelCondition, meetsInventory } from './selection.ts';
export { shortfallOf } from './shortfall.ts';
export {
  architecturesInUse,
  type BmcUser,
  bmcUsersAt,
  claimsOwning,
  countHeld,
  countUnerased,
  findHardware,
  type HardwareFilter,
  type HardwareRow,
  hardwareByMac,
  hardwareNames,
  heldSql,
  lockHardware,
  type Machine,
  type Observations,
  readHardware,
  type StoredStatus,
  systemsBeside,
} from './store.ts';
export { summarizeHardware } from './summaries.ts';
export { surveyPool } from './survey.ts';
export { resolveHardware, selectTargets } from './targets.ts';
export {
  BOUND_TO_TPM,
  boundTpmKeys,
  fingerprintOf,
  lacksBoundTpm,
  lastRefusedAgents,
  readEndorsementKey,
  tpmKeyFrom,
  withTpmBinding,
} from './tpm.ts';
export {
  afterTransition,
  markSwitchingOff,
  patchStatus,
  storeTransition,
  storeTransitions,
  type Transition,
  transitionEach,
} from './transitions.ts';
export { forgetUnerased, inheritedUses, rememberUnerased } from './unerased.ts';
