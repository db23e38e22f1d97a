export { type LockedMachine, lockMachine, readLiveMachine } from './machines.ts';
export { mediaEjections } from './media.ts';
export { powerRequests } from './power-operation.ts';
export { type BmcOperation, bmcQueue } from './queue.ts';
export { addRequest, addRequests, dropAllRequests, firstPending, listRequests } from './requests.ts';
export { powerOutcomes } from './results.ts';
export { powerRoutes } from './routes.ts';
export type { PowerRequest } from './steps.ts';
