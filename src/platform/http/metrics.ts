import { LRUCache } from 'lru-cache';
import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { Queryable } from '../db/database.ts';
import { version } from '../system/package.ts';

/** A gauge that is read from the database, so that every replica gives the same value. */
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

export type Figures = Record<string, Figure>;

async function readFigures(db: Queryable, figures: Figures, withNames: boolean): Promise<string> {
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

export function createMetrics(db: Queryable, figures: Figures, problems: () => string[]): Metrics {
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
    fetchMethod: (key) => readFigures(db, figures, key === 'named'),
  });
  return {
    registry,
    async render(withNames) {
      degraded.set(problems().length);
      return `${await shared.fetch(withNames ? 'named' : 'unnamed')}\n${await registry.metrics()}`;
    },
  };
}

export interface Metrics {
  /** For what this replica counts itself. */
  registry: Registry;
  /** Without `withNames`, no record's name is in it. */
  render(withNames: boolean): Promise<string>;
}
