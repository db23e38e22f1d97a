export { backUp, backupMetrics } from './backup.ts';
export { restoreController } from './continuity.ts';
export type { ServerInstallation } from './installation.ts';
export { finishRestore } from './pending-token.ts';
export { restore, restoreSnapshot } from './restore.ts';
