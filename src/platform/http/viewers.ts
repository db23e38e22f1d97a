import type { FastifyRequest } from 'fastify';
import { hasRole } from '../../contract/schema/access.ts';
import { mapValues } from '../../contract/schema/collections.ts';
import { maskMessage, maskUrls, specForViewer, statusForViewer } from '../../contract/schema/private-fields.ts';
import { recordForProject } from '../../contract/schema/project-view.ts';
import { API_VERSION, type IngotRecord } from '../../contract/schema/record.ts';

const isRecord = (value: object): value is IngotRecord =>
  Reflect.get(value, 'apiVersion') === API_VERSION && 'spec' in value;

function forViewer(value: unknown, mask = maskMessage): unknown {
  if (typeof value === 'string') return mask(value);
  if (Array.isArray(value)) return value.map((item) => forViewer(item, mask));
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  if (!isRecord(value)) return mapValues({ ...value }, (item) => forViewer(item, mask));
  const { kind, spec, status } = value;
  return {
    ...value,
    spec: forViewer(specForViewer(kind, spec), maskUrls),
    status: forViewer(statusForViewer(kind, status)),
  };
}

function forProject(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(forProject);
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  return isRecord(value) ? recordForProject(value) : mapValues({ ...value }, forProject);
}

/** Every answer and every line of a stream passes through here, so that a new route cannot forget it. */
export function maskForCaller({ db }: Partial<FastifyRequest>, value: unknown): unknown {
  // A request that the rate limit refuses has no scope yet.
  if (db?.scope.actor === undefined) return value;
  const inScope = db.scope.project === undefined ? value : forProject(value);
  return hasRole(db.scope.role, 'operator') ? inScope : forViewer(inScope);
}
