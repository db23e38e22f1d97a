import { LRUCache } from 'lru-cache';
import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { phases } from '../../contract/schema/lifecycle.ts';
import { isFinished, workflowStates } from '../../contract/schema/workflow.ts';
import { BACKUP_SETTING } from '../../features/recovery/backup.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { version } from '../../platform/system/package.ts';
import type { Metrics } from './metrics-route.ts';

interface Figure {
  help: string;
  /** Gives `value`, and with `label` also a column of that name. */
  sql: string;
  label?: string;
  /** The label's values are records' names. A scrape with no token gets only the highest value. */
  isNamed?: boolean;
  /** The label's values that are there even at zero. */
  always?: readonly string[];
}

// The age of a workflow has no index, because that would slow each of its steps.
const LAST_HOUR = `
  (select state, updated_at, created_at from workflows where plan is not null order by seq desc limit 10000) w
  where state not in ('pending', 'running') and updated_at > now() - interval '1 hour'`;

/** They come from the database, so every replica gives the same. */
const figures: Record<string, Figure> = {
  ingot_hardware: {
    help: 'Machines, by phase.',
    label: 'phase',
    always: phases,
    sql: 'select phase, count(*) as value from hardware group by 1',
  },
  ingot_hardware_held: {
    help: 'Machines that wait for an operator after a restore.',
    sql: "select count(*) as value from hardware where status ? 'heldAt'",
  },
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
  ingot_agents_connected: {
    help: 'Agents that are connected to any replica.',
    sql: 'select count(stream_id) as value from agents',
  },
  ingot_server_copies: {
    help: 'Replicas that are running.',
    sql: "select count(*) as value from servers where seen_at > now() - interval '15 s'",
  },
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
  ingot_tokens_expiring: {
    help: 'Tokens that were made to last longer than a week, and expire within one.',
    sql: `select count(*) as value from tokens where type = 'token' and revoked_at is null
      and expires_at between now() and now() + interval '7 days' and expires_at > created_at + interval '7 days'`,
  },
  ingot_last_backup_timestamp_seconds: {
    help: 'When "ingot backup" last succeeded, or 0.',
    sql: `select coalesce(max(extract(epoch from (value#>>'{}')::timestamptz)), 0) as value from settings where name = '${BACKUP_SETTING}'`,
  },
};

async function readFigures(db: Queryable, withNames: boolean): Promise<string> {
  const registry = new Registry();
  const registers = [registry];
  const up = new Gauge({ name: 'ingot_database_up', help: 'Whether this replica reaches its database.', registers });
  try {
    for (const [name, { help, always = [], ...figure }] of Object.entries(figures)) {
      const { sql, label } =
        figure.isNamed && !withNames
          ? { sql: `select coalesce(max(value), 0) as value from (${figure.sql}) named`, label: undefined }
          : figure;
      const rows = await db.query<Record<string, string>>(sql);
      const gauge = new Gauge({ name, help, registers, labelNames: label ? [label] : [] });
      for (const value of always) gauge.labels(value).set(0);
      for (const row of rows) gauge.set(label ? { [label]: row[label] } : {}, Number(row.value));
    }
    up.set(1);
  } catch {
    up.set(0);
  }
  return registry.metrics();
}

export function createMetrics(db: Queryable, problems: () => string[]): Metrics {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  // These are gauges with a counter's name, which promtool refuses.
  for (const name of ['handles', 'requests', 'resources']) registry.removeSingleMetric(`nodejs_active_${name}_total`);
  new Gauge({ name: 'ingot_build_info', help: "Ingot's version.", labelNames: ['version'], registers }).set(
    { version },
    1,
  );
  const degraded = new Gauge({
    name: 'ingot_degraded',
    help: 'How many problems /readyz names on this replica.',
    registers,
  });
  // The route is open, so however often it is called the database is asked once a second.
  const shared = new LRUCache<'named' | 'unnamed', string>({
    max: 2,
    ttl: 1000,
    fetchMethod: (key) => readFigures(db, key === 'named'),
  });
  return {
    registry,
    async render(withNames) {
      degraded.set(problems().length);
      return `${await shared.fetch(withNames ? 'named' : 'unnamed')}\n${await registry.metrics()}`;
    },
  };
}
