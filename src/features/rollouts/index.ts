export { clearRollouts, unfinishedRollouts } from './approval.ts';
export { pauseRolloutsAfterRestore, rolloutController } from './controller.ts';
export { rolloutKind } from './kind.ts';
export { rolloutRoutes } from './routes.ts';
