import type { DatabaseGauges } from '../../platform/http/metrics.ts';
import { totalSql } from '../../platform/records/tallies.ts';

export const agentMetrics: DatabaseGauges = {
  ingot_agents_connected: {
    help: 'Agents that are connected to any replica.',
    sql: totalSql('connected agents'),
  },
  ingot_server_copies: {
    help: 'Replicas that are running.',
    sql: "select count(*) as value from servers where seen_at > now() - interval '15 s'",
  },
};
