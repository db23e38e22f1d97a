export { discoveryController } from './discovery.ts';
export { hardwareHandoverRule } from './handover/applied.ts';
export { passwordChanges } from './handover/bmc.ts';
export { lifecycleRoutes } from './routes.ts';
export { type WipeSettings, wipeController, wipeTemplatesInUse } from './wipes.ts';
