export { hardwareNetworkRule, refuseBadInterfaces } from './hardware-rule.ts';
export { type CompleteInterface, completeInterfaces } from './interfaces/complete.ts';
export { interfaceProblems, lacksDefaultRoute } from './interfaces/problems.ts';
export { isDefault, type Route } from './interfaces/routes.ts';
export { networkKind, networkStatus } from './kind.ts';
export { applyLeaseRequests, freeLeases, machineAt, machinesWithoutAddress } from './leases.ts';
export type { LeaseRequest, LeaseResult } from './ledger.ts';
export { networkMetrics } from './metrics.ts';
export {
  freshReports,
  REPORT_EVERY_MS,
  type Report,
  replicaAddresses,
  servingAddress,
  storeReports,
  whyUnserved,
} from './reports.ts';
export { networkRoutes } from './routes.ts';
export {
  formatRange,
  leaseSeconds,
  MTU_OPTION,
  mtuOf,
  networkProblems,
  optionBytes,
  poolOf,
  proposePool,
  withDefaults,
} from './rules.ts';
export { allNetworks, disableDiscovery, type NetworkRow } from './store.ts';
