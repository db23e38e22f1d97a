import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { IngotError, type Problem } from '../../contract/schema/errors.ts';
import type { IngotRecord, KindSchema, WatchEvent } from '../../contract/schema/record.ts';
import { type Client, recordPath } from '../client/client.ts';
import { printWarnings } from './output.ts';

const MAX_OUTAGE_MS = 300_000;

export function idempotencyHeader(command: Command): Record<string, string> | undefined {
  const { idempotencyKey } = command.opts<{ idempotencyKey?: string }>();
  return idempotencyKey === undefined ? undefined : { 'idempotency-key': encodeURIComponent(idempotencyKey) };
}

/** The user never saw the request body, so its line numbers would mean nothing. */
function dropLineNumber(problem: Problem): void {
  if (!problem.file) problem.line = undefined;
}

/** Stores a record that a command built from its flags: a new one, or the one at `path`. Prints its warnings. */
export async function submit<Spec, Status>(
  client: Client,
  { plural }: KindSchema<Spec, Status>,
  body: { metadata?: object; spec: object },
  { path, quiet, headers }: { path?: string; quiet?: boolean; headers?: Record<string, string> } = {},
): Promise<IngotRecord<Spec, Status>> {
  type Stored = IngotRecord<Spec, Status> & { warnings?: Problem[] };
  const { warnings, ...record } = await client
    .request<Stored>(path ? 'PUT' : 'POST', path ?? `/${plural}`, { body, headers })
    .catch((error: unknown) => {
      if (error instanceof IngotError) error.problems.forEach(dropLineNumber);
      throw error;
    });
  warnings?.forEach(dropLineNumber);
  if (!quiet) printWarnings(warnings);
  return record;
}

/** Reads a stream to its end, and opens it again while the server is unavailable, as it is during a restart. */
export async function* reconnecting<T>(open: () => AsyncIterable<T>, signal?: AbortSignal): AsyncGenerator<T> {
  let lostAt: number | undefined;
  while (!signal?.aborted) {
    const openedAt = Date.now();
    try {
      for await (const item of open()) {
        lostAt = undefined;
        yield item;
      }
      return;
    } catch (error) {
      if (signal?.aborted) return;
      if (!(error instanceof IngotError && error.code === 'unavailable')) throw error;
      // If the stream stayed open this long, the server was up and had nothing to send.
      if (Date.now() - openedAt > 60_000) lostAt = undefined;
      else if (lostAt === undefined) console.error('Lost the server; trying again.');
      lostAt ??= Date.now();
      if (Date.now() - lostAt > MAX_OUTAGE_MS) throw error;
      await sleep(500);
    }
  }
}

/** Yields each version of a record until `signal` aborts. Throws if it is deleted, which is reported under `name`. */
export async function* watchRecord<Spec, Status>(
  client: Client,
  schema: KindSchema<Spec, Status>,
  { id, name }: { id?: string; name: string },
  signal?: AbortSignal,
): AsyncGenerator<IngotRecord<Spec, Status>> {
  const path = recordPath(schema, id ?? name);
  const open = () => client.lines<WatchEvent<IngotRecord<Spec, Status>>>(path, { query: { watch: true }, signal });
  // The server ends a watch when it may have missed a change.
  while (!signal?.aborted) {
    for await (const event of reconnecting(open, signal)) {
      if (event.type === 'delete') throw new IngotError('not_found', `${name} was deleted`);
      if (event.type === 'put') yield event.record;
    }
  }
}
