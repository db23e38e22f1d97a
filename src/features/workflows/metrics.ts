import { isFinished, workflowStates } from '../../contract/schema/workflow.ts';
import type { DatabaseGauges } from '../../platform/http/metrics.ts';
import { countsSql } from '../../platform/records/tallies.ts';

const LAST_HOUR = `(select state, ended_at - created_at as took from workflows
  where ended_at > now() - interval '1 hour' order by ended_at desc limit 10000) w`;

export const workflowMetrics: DatabaseGauges = {
  ingot_workflows: {
    help: 'Workflows, by state.',
    label: 'state',
    always: workflowStates,
    sql: countsSql('workflows', 'state'),
  },
  ingot_workflows_recently_ended: {
    help: 'Workflows that ended in the last hour, by state. Only the last 10,000 count.',
    label: 'state',
    always: workflowStates.filter(isFinished),
    sql: `select state, count(*) as value from ${LAST_HOUR} group by 1`,
  },
  ingot_workflows_recent_median_seconds: {
    help: 'The median time from creation to end of those workflows, by state.',
    label: 'state',
    sql: `select state, percentile_cont(0.5) within group (order by extract(epoch from took)) as value from ${LAST_HOUR} group by 1`,
  },
  ingot_deadline_lag_seconds: {
    help: 'How long ago the oldest deadline passed that has not been acted on.',
    sql: 'select greatest(0, extract(epoch from now() - min(due_at))) as value from assignments',
  },
};
