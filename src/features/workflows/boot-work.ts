import { prepared, type Queryable } from '../../platform/db/database.ts';

/** What a machine's unfinished workflow wants of its next netboot. */
export interface BootWork {
  hardwareId: string;
  workflow: string;
  bootsAgent: boolean;
}

// The sweep ends a workflow that is past its start deadline or on a machine since protected; no boot may come first.
const SELECT = prepared(`
  select a.hardware_id as "hardwareId", w.name as workflow,
    a.boots_agent and not (w.state = 'pending' and (a.due_at <= now() or h.spec->>'protected' is not null)) as "bootsAgent"
  from assignments a join workflows w on w.id = a.workflow_id join hardware h on h.id = a.hardware_id
  where a.hardware_id = any($1)`);

/** A machine with no unfinished workflow is left out: it boots its disk. */
export function bootWork(db: Queryable, hardwareIds: string[]): Promise<BootWork[]> {
  return db.query(SELECT, [hardwareIds]);
}
