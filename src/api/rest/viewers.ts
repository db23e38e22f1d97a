import type { FastifyRequest } from 'fastify';
import { suffices } from '../../schema/access.ts';
import { maskUrls, recordForViewer } from '../../schema/private-fields.ts';
import { API_VERSION, type IngotRecord } from '../../schema/record.ts';

const isRecord = (value: object): value is IngotRecord =>
  Reflect.get(value, 'apiVersion') === API_VERSION && 'spec' in value;

function forViewer(value: unknown): unknown {
  if (typeof value === 'string') return maskUrls(value);
  if (Array.isArray(value)) return value.map(forViewer);
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  const entries = Object.entries(isRecord(value) ? recordForViewer(value) : value);
  return Object.fromEntries(entries.map(([key, item]) => [key, forViewer(item)]));
}

/** Every answer and every line of a stream passes through here, so that a new route cannot forget it. */
export function shownTo({ caller }: FastifyRequest, value: unknown): unknown {
  return !caller || suffices(caller.role, 'operator') ? value : forViewer(value);
}
