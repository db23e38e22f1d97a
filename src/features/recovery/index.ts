export { backUp, backupMetrics, restore, restoreSnapshot, type ServerInstallation } from './backup.ts';
export { restoreController } from './continuity.ts';
