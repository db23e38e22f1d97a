import type { DatabaseGauges } from '../../platform/http/metrics.ts';

export const networkMetrics: DatabaseGauges = {
  ingot_networks_unserved: {
    help: 'Networks that no replica can serve.',
    sql: `select count(*) as value from networks n where not exists (
      select from network_reports where network_id = n.id and problem is null and at > now() - interval '1 min')`,
  },
  ingot_dhcp_pool_used_ratio: {
    help: "The share of a Network's pool that is taken. With no token, that of the fullest.",
    label: 'network',
    isNamed: true,
    sql: 'select name as network, avg((expires_at > now())::int) as value from leases join networks on id = network_id where pooled group by 1',
  },
};
