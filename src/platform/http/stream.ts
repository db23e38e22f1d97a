import { once } from 'node:events';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { IngotError } from '../../contract/schema/errors.ts';
import { maskForCaller } from './viewers.ts';

const openStreams = new WeakMap<object, Set<AbortController>>();

/** Ends this server's streams when it stops. */
export function endStreamsOnClose(app: FastifyInstance): void {
  const streams = new Set<AbortController>();
  openStreams.set(app.server, streams);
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
  const streams = openStreams.get(reply.server.server);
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
  // A client should see that it is connected even if there is nothing to send yet.
  const timer = setTimeout(begin, 1000);
  try {
    for await (const item of produce(stop.signal)) {
      begin();
      if (!raw.write(`${JSON.stringify(maskForCaller(reply.request, item))}\n`))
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
    clearTimeout(timer);
    stop.abort();
    streams?.delete(stop);
  }
  // The reply has been sent. `never` fits the response type of any route.
  return undefined as never;
}
