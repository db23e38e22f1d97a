export { discoveryController } from './discovery.ts';
export { passwordChanges } from './handover/bmc.ts';
export { hardwareHandoverRule } from './handover/handover.ts';
export { firstLogins } from './reported-bmc.ts';
export { lifecycleRoutes } from './routes.ts';
export { type WipeSettings, wipeController, wipeTemplatesInUse } from './wipes.ts';
