import { isFinished, workflowStates } from '../../contract/schema/workflow.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';

// `updated_at` has no index, because that would slow each step of a workflow.
const LAST_HOUR = `
  (select state, updated_at, created_at from workflows where plan is not null order by seq desc limit 10000) w
  where state not in ('pending', 'running') and updated_at > now() - interval '1 hour'`;

export const workflowMetrics: DatabaseGauges = {
  ingot_workflows: {
    help: 'Workflows, by state.',
    label: 'state',
    always: workflowStates,
    sql: 'select state, count(*) as value from workflows group by 1',
  },
  ingot_workflows_recently_ended: {
    help: 'Workflows among the newest 10,000 that ended in the last hour, by state.',
    label: 'state',
    always: workflowStates.filter(isFinished),
    sql: `select state, count(*) as value from ${LAST_HOUR} group by 1`,
  },
  ingot_workflows_recent_median_seconds: {
    help: 'The median time from creation to end of those workflows, by state.',
    label: 'state',
    sql: `select state, percentile_cont(0.5) within group (order by extract(epoch from updated_at - created_at)) as value from ${LAST_HOUR} group by 1`,
  },
  ingot_deadline_lag_seconds: {
    help: 'How long ago the oldest deadline passed that has not been acted on.',
    sql: 'select greatest(0, extract(epoch from now() - min(due_at))) as value from assignments',
  },
};
