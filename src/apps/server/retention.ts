// All that the server deletes because of its age. No record goes unless the operator has set a retention for it.

import { pruneOutput, pruneWorkflows, unfinishedWorkflowIds } from '../../features/workflows/index.ts';
import { pruneAudit } from '../../platform/access/audit.ts';
import type { Controller } from '../../platform/controller/controller.ts';
import type { Database } from '../../platform/db/database.ts';
import { pruneIdempotencyKeys } from '../../platform/db/idempotency.ts';
import { pruneEvents } from '../../platform/records/events.ts';
import { rotateLog } from '../../platform/system/log-file.ts';

/** In milliseconds. What is absent is kept for ever. */
export interface Retention {
  output?: number;
  events?: number;
  workflows?: number;
  audit?: number;
}

const BATCH_SIZE = 5000;
const WORKFLOW_BATCH_SIZE = 200;
const PAUSE_MS = 600_000;
/** Each sweep of workflows passes over the old ones that must stay, which may be one for every machine. */
const WORKFLOW_PAUSE_MS = 86_400_000;
const MAX_LOG_BYTES = 8 * 2 ** 20;

/** Deletes a little at a time, so that no transaction is long. */
function sweep(what: string, ms: number | undefined, prune: (ms: number) => Promise<number>): Controller[] {
  if (ms === undefined) return [];
  const run: Controller['run'] = async ({ signal }) => {
    while (!signal.aborted && (await prune(ms)) > BATCH_SIZE / 2);
  };
  return [{ name: `delete old ${what}`, everyMs: Math.min(ms, PAUSE_MS), run }];
}

function workflowSweep(db: Database, ms: number | undefined): Controller[] {
  if (ms === undefined) return [];
  const run: Controller['run'] = async ({ signal }) => {
    let after: string | undefined;
    do after = await db.transaction((tx) => pruneWorkflows(tx, ms, WORKFLOW_BATCH_SIZE, after));
    while (after !== undefined && !signal.aborted);
  };
  return [{ name: 'delete old workflows', everyMs: Math.min(ms, WORKFLOW_PAUSE_MS), run }];
}

export function retentionControllers(db: Database, { output, events, workflows, audit }: Retention): Controller[] {
  return [
    ...sweep('output', output, (ms) => pruneOutput(db, ms, BATCH_SIZE)),
    ...sweep('events', events, async (ms) => pruneEvents(db, ms, await unfinishedWorkflowIds(db), BATCH_SIZE)),
    ...sweep('audit entries', audit, (ms) => pruneAudit(db, ms, BATCH_SIZE)),
    ...workflowSweep(db, workflows),
    { name: 'delete old idempotency keys', everyMs: PAUSE_MS, run: () => pruneIdempotencyKeys(db) },
  ];
}

export const postgresLogController = (path: string): Controller => ({
  name: "rotate the private PostgreSQL's log",
  everyMs: 60_000,
  run: () => rotateLog(path, MAX_LOG_BYTES),
});
