export { backupMetrics } from './backup.ts';
export { restoreController } from './controller.ts';
