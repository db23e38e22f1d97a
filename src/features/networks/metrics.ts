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
    // A pool has no gaps, so its ends give its size, and only the addresses that are taken are read.
    sql: `select name as network, taken / (last - first + 1.0) as value from networks,
      lateral (select min(address) as first, max(address) as last from leases where network_id = id and pooled) pool,
      lateral (select count(*) as taken from leases where network_id = id and pooled and expires_at > now()) leased
      where first is not null`,
  },
};
