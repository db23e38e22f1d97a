export {
  allows,
  availabilityOf,
  blockerOf,
  blockerProblem,
  problemWith,
  requireAllowed,
  type Subject,
} from './availability.ts';
export { addDiscovered, deleteAbandoned, discoveredName, lookalike, unreviewedDiscoveries } from './discovered.ts';
export { type FreeMachine, freeMachines, lockIfUnchanged, poolDigest } from './free.ts';
export { holderOf, holdersOf } from './identifiers.ts';
export { bmcSecretRule, type HardwareRule, hardwareKind } from './kind.ts';
export { interfaceList, isDefaultRoute, leavesGateway } from './merging.ts';
export { hardwareMetrics } from './metrics.ts';
export { OBSERVED_TOPIC, observe } from './observations.ts';
export { hasPasswordInSecret, notePasswordAccess } from './password-access.ts';
export { addToClaim, dueForWipe, releaseFromClaim, takeFromPool, withoutPowerOff } from './pool.ts';
export { type Condition, isClean, mayBeRunning, wasWiped } from './running.ts';
export { checkSelector } from './selection.ts';
export { shortfallOf } from './shortfall.ts';
export {
  architecturesInUse,
  bmcUsersAt,
  countClaimed,
  findHardware,
  type HardwareFilter,
  type HardwareRow,
  hardwareByMac,
  hardwareNames,
  lockHardware,
  type Observations,
  readHardware,
  type StoredStatus,
} from './store.ts';
export { summarizeHardware } from './summaries.ts';
export { resolveHardware, selectTargets } from './targets.ts';
export {
  afterTransition,
  markSwitchingOff,
  patchStatus,
  storeTransition,
  storeTransitions,
  type Transition,
} from './transitions.ts';
