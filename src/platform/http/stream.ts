import { once } from 'node:events';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { IngotError } from '../../contract/schema/errors.ts';
import { shownTo } from './viewers.ts';

const open = new WeakMap<object, Set<AbortController>>();

/** Has the streams of this server end when it stops. */
export function endStreamsOnClose(app: FastifyInstance): void {
  const streams = new Set<AbortController>();
  open.set(app.server, streams);
  app.addHook('preClose', async () => {
    for (const stream of streams) stream.abort();
  });
}

/** Sends a JSON value on each line. A failure before the first is an ordinary error; a later one cuts the connection. */
export async function sendLines(
  reply: FastifyReply,
  produce: (signal: AbortSignal) => AsyncIterable<unknown>,
): Promise<never> {
  const { raw } = reply;
  const stop = new AbortController();
  const streams = open.get(reply.server.server);
  streams?.add(stop);
  raw.once('close', () => stop.abort());
  const begin = (): void => {
    if (raw.headersSent) return;
    reply.hijack();
    raw.writeHead(200, {
      'content-type': 'application/x-ndjson',
      'cache-control': 'no-store',
      'x-accel-buffering': 'no',
    });
    raw.flushHeaders();
  };
  // A follower of a quiet workflow should still see that it is connected.
  const quiet = setTimeout(begin, 1000);
  try {
    for await (const item of produce(stop.signal)) {
      begin();
      if (!raw.write(`${JSON.stringify(shownTo(reply.request, item))}\n`))
        await once(raw, 'drain', { signal: stop.signal });
    }
    begin();
    if (stop.signal.aborted) raw.destroy();
    else raw.end();
  } catch (error) {
    if (!raw.headersSent) throw error;
    if (!stop.signal.aborted && !(error instanceof IngotError)) reply.log.error({ err: error }, 'a stream failed');
    raw.destroy();
  } finally {
    clearTimeout(quiet);
    stop.abort();
    streams?.delete(stop);
  }
  // The reply has been sent, so this stands for whatever the route's schema promises.
  return undefined as never;
}
