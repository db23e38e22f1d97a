import type { ClientRequest, IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { BLOB_PATH, type Chunk } from '../../../src/contract/protocol/image.ts';
import { formatDuration, MiB } from '../../../src/contract/protocol/scalars.ts';
import { PART_PATH, type Part } from '../../../src/contract/protocol/sharing.ts';
import { SERVER_TLS_NAME } from '../../../src/contract/protocol/wire.ts';
import { pooledHashers } from '../../../src/imaging/native/sha2.ts';
import { countGarbage } from '../../../src/imaging/streams/garbage.ts';
import type { ServerAccess } from '../host.ts';
import { trustOnly } from '../loop/server-tls.ts';

export interface LibraryImage {
  name: string;
  /** The digest of its index, from the workflow. It verifies all the rest. */
  index: string;
  server: ServerAccess;
}

/** A failure that another try would only repeat. */
class Refusal extends Error {}

const MAX_BLOB_BYTES = 64 * MiB;
const SILENCE_MS = 30_000;
/** Long enough for a server to restart. */
const RETRY_DELAYS_MS = [100, 500, 1000, 2000, 4000, 8000, 15_000, 30_000, 30_000, 30_000];
const TEMPORARY_STATUSES = new Set([408, 429, 500, 502, 503, 504]);
const MAX_MISMATCHES = 3;

const agents = new WeakMap<ServerAccess, Agent>();

function agentFor(server: ServerAccess): Agent {
  const options = { servername: SERVER_TLS_NAME, rejectUnauthorized: true, keepAlive: true, timeout: 5000 };
  const agent = agents.get(server) ?? new Agent({ ...options, secureContext: trustOnly(server.ca) });
  agents.set(server, agent);
  return agent;
}

/** Hashes on the thread pool, because the main thread is busy with TLS. */
async function mismatchOf(data: Buffer, expected: string): Promise<string | undefined> {
  const hasher = (await pooledHashers())('sha256');
  await hasher.update(data);
  const actual = `sha256:${hasher.digest('hex')}`;
  return actual === expected ? undefined : `expected ${expected}, actual ${actual}`;
}

/** Each chunk of a part with its bytes. The last takes whatever is left, so that a wrong length fails its check. */
export function chunksIn({ chunks }: Part, data: Buffer): (Chunk & { data: Buffer })[] {
  let at = 0;
  return chunks.map((chunk, index) => {
    const start = at;
    at += chunk.length;
    return { ...chunk, data: data.subarray(start, index === chunks.length - 1 ? undefined : at) };
  });
}

/** How the bytes differ from those that the index lists for the part. */
export async function mismatchInPart(part: Part, data: Buffer): Promise<string | undefined> {
  return (await Promise.all(chunksIn(part, data).map((chunk) => mismatchOf(chunk.data, chunk.digest)))).find(Boolean);
}

/** Counts failures in a row, and waits after each. */
export class Retries {
  private failures = 0;

  constructor(private readonly client: LibraryClient) {}

  reset(): void {
    this.failures = 0;
  }

  async after(error: unknown, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (error instanceof Refusal) throw error;
    const message = `Cannot get "${this.client.image.name}" from the server: ${(error as Error).message}`;
    const delay = RETRY_DELAYS_MS[this.failures++];
    if (delay === undefined) throw new Refusal(`${message} (tried ${this.failures} times)`);
    // A server that has restarted must not be asked by all its machines in one instant.
    const pause = Math.round(delay * (0.75 + Math.random() / 2));
    this.client.log(`${message}; trying again in ${formatDuration(pause)}`);
    await sleep(pause, undefined, { signal });
  }
}

/** Requests to the library, over TLS to the boot port of the replica that the agent is connected to at the time. */
export class LibraryClient {
  constructor(
    readonly image: LibraryImage,
    readonly log: (line: string) => void,
  ) {}

  /** The caller writes the body, if any, and ends the request. */
  open(method: string, path: string, signal: AbortSignal, headers = {}): [ClientRequest, Promise<IncomingMessage>] {
    const { server, name } = this.image;
    const sent = request(server.bootUrl.replace(/^http:/, 'https:') + path, {
      method,
      signal,
      agent: agentFor(server),
      timeout: SILENCE_MS,
      headers: { ...headers, authorization: `Bearer ${server.token}` },
    });
    const answer = new Promise<IncomingMessage>((resolve, reject) => {
      sent.on('error', reject).on('timeout', () => sent.destroy(new Error('it went silent')));
      sent.on('response', (response) => {
        const { statusCode = 0, statusMessage } = response.on('error', () => undefined);
        if (statusCode === 200) return resolve(response);
        const status = `it answered ${statusCode} ${statusMessage}`;
        const removed = `The image "${name}" was removed from the library after this workflow was created. Create a new workflow`;
        if (TEMPORARY_STATUSES.has(statusCode)) reject(new Error(status));
        else reject(new Refusal(statusCode === 404 ? removed : `Cannot get "${name}" from the server: ${status}`));
        sent.destroy();
      });
    });
    return [sent, answer];
  }

  blob(digest: string, signal: AbortSignal): Promise<Buffer> {
    const bufferFor = ({ headers }: IncomingMessage): Buffer =>
      Buffer.allocUnsafeSlow(Math.min(Number(headers['content-length'] ?? 0), MAX_BLOB_BYTES));
    return this.verified(BLOB_PATH + digest, bufferFor, (data) => mismatchOf(data, digest), signal);
  }

  /** `into` must be longer than the part, so that a body that is too long fails its check. */
  part(number: number, part: Part, into: Buffer, signal: AbortSignal, onData: () => void): Promise<Buffer> {
    const path = `${PART_PATH}${this.image.index}/${number}`;
    return this.verified(
      path,
      () => into,
      (data) => mismatchInPart(part, data),
      signal,
      onData,
    );
  }

  private async verified(
    path: string,
    bufferFor: (response: IncomingMessage) => Buffer,
    check: (data: Buffer) => Promise<string | undefined>,
    signal: AbortSignal,
    onData?: () => void,
  ): Promise<Buffer> {
    const retries = new Retries(this);
    for (let mismatches = 0; ; ) {
      // The server then bypasses its cache, which may hold the damaged data.
      const headers = mismatches > 0 ? { 'cache-control': 'no-cache' } : {};
      const [sent, answer] = this.open('GET', path, signal, headers);
      sent.end();
      const data = await answer
        .then((response) => receive(response, bufferFor(response), onData))
        .catch((error: unknown) => retries.after(error, signal));
      if (!data) continue;
      const mismatch = await check(data);
      if (!mismatch) return data;
      const message = `Checksum mismatch for a chunk of "${this.image.name}": ${mismatch}`;
      if (++mismatches === MAX_MISMATCHES) throw new Refusal(message);
      this.log(`${message}; fetching it again`);
    }
  }
}

/** What does not fit in `buffer` is dropped. */
function receive(response: IncomingMessage, buffer: Buffer, onData?: () => void): Promise<Buffer> {
  let kept = 0;
  return new Promise((resolve, reject) => {
    response.on('data', (data: Buffer) => {
      kept += data.copy(buffer, kept);
      countGarbage(data.length);
      onData?.();
    });
    response.on('end', () => resolve(buffer.subarray(0, kept)));
    response.on('error', () => reject(new Error('the connection was cut')));
  });
}
