import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import type { FastifyRequest } from 'fastify';
import { MiB } from '../../contract/protocol/scalars.ts';
import { IngotError } from '../../contract/schema/errors.ts';

const DISCARD_BODY_MS = 5000;
/** For all the bodies that one listener has received in part. */
const MAX_HELD_BYTES = 128 * MiB;
/** What a Buffer costs besides its content. */
const PART_BYTES = 256;

const tooLarge = (): IngotError => new IngotError('too_large', 'the request is too large. Split it into several');

/** fastify disconnects on a body that is too large, so a client that still sends loses the answer (RFC 9112, 9.6). */
export async function discardBody(request: IncomingMessage): Promise<void> {
  await finished(request.resume(), { signal: AbortSignal.timeout(DISCARD_BODY_MS) }).catch(() => {});
}

/** Returns a function that reads a body into memory. When that is full, it refuses those that are silent longest. */
export function bodyReader(): (request: FastifyRequest, payload: IncomingMessage) => Promise<Buffer> {
  /** How to refuse each unfinished body, from the one that was heard longest ago. */
  const unfinished = new Set<(error: IngotError) => void>();
  let held = 0;
  return ({ routeOptions: { bodyLimit }, headers }, payload) =>
    new Promise((resolve, reject) => {
      if (Number(headers['content-length']) > bodyLimit) throw tooLarge();
      const parts: Buffer[] = [];
      let length = 0;
      const release = (): Buffer[] => {
        payload.off('data', add);
        unfinished.delete(refuse);
        held -= length + parts.length * PART_BYTES;
        length = 0;
        return parts.splice(0);
      };
      const refuse = (error: IngotError): void => {
        release();
        reject(error);
      };
      const add = (data: Buffer): void => {
        parts.push(data);
        length += data.length;
        held += data.length + PART_BYTES;
        unfinished.delete(refuse);
        if (length > bodyLimit) refuse(tooLarge());
        else unfinished.add(refuse);
        for (const refuseOldest of unfinished) {
          if (held <= MAX_HELD_BYTES) break;
          refuseOldest(new IngotError('rate_limited', 'too many large requests are under way. Try again'));
        }
      };
      finished(payload.on('data', add)).then(
        () => resolve(Buffer.concat(release())),
        () => refuse(new IngotError('invalid', 'the request broke off')),
      );
    });
}
