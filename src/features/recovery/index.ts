export { backUp, backupMetrics, type Installation, restore, restoreSnapshot } from './backup.ts';
export { restoreController } from './continuity.ts';
