import type { ClientRequest, IncomingMessage } from 'node:http';
import { createInterface } from 'node:readline';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import {
  HEAD_PART,
  LINGER_MS,
  type Part,
  SWARM_HEARTBEAT_MS,
  SWARM_PATH,
  type SwarmJoin,
  type SwarmOrder,
  type SwarmReport,
} from '../../../src/contract/protocol/sharing.ts';
import { Queue } from '../../../src/imaging/streams/queue.ts';
import { type LibraryClient, mismatchInPart, Retries } from '../image/library-client.ts';
import { type Budget, measureBudget } from './budget.ts';
import type { PartBuffers } from './buffers.ts';
import { Torrents } from './torrents.ts';

export interface Arrival {
  part: number;
  /** Verified, and in one of the `PartBuffers`. */
  data: Buffer;
  source: 'server' | 'peers';
}

/** A tenth of the boot image, which each machine has just taken from the server. Less is not worth starting the engine. */
const MIN_SHARED_BYTES = 8 * MiB;

class EngineFailure extends Error {}

/** One stream to the tracker, and all that this machine fetches and serves on its orders. */
class Session {
  readonly arrivals: Queue<Arrival>;
  private readonly ended = new AbortController();
  private readonly request: ClientRequest;
  private readonly fetching = new Map<number, AbortController>();
  private readonly has: Set<number>;
  private torrents?: Torrents;
  private isReceiving = false;
  private sentAt = 0;
  private heardAt = performance.now();

  constructor(
    private readonly client: LibraryClient,
    private readonly parts: Part[],
    private readonly buffers: PartBuffers,
    written: Set<number>,
    private readonly budget: Budget,
    caller: AbortSignal,
  ) {
    const { signal } = this.ended;
    const [request, answer] = client.open('POST', SWARM_PATH + client.image.index, signal);
    this.request = request;
    this.has = new Set(written);
    this.arrivals = new Queue(signal);
    const abort = (): void => this.end(caller.reason);
    const timer = setInterval(() => this.tick(), 1000);
    caller.addEventListener('abort', abort, { signal });
    signal.addEventListener('abort', () => {
      clearInterval(timer);
      for (const fetch of this.fetching.values()) fetch.abort();
      this.torrents?.stop();
    });
    request.setNoDelay(true);
    this.send({ has: [...written], room: budget.room, canShare: budget.files > 0 });
    answer.then((response) => this.listen(response)).catch(this.end);
  }

  readonly end = (reason?: unknown): void => this.ended.abort(reason);

  send(message: SwarmJoin | SwarmReport): void {
    this.sentAt = performance.now();
    if (!this.ended.signal.aborted) this.request.write(`${JSON.stringify(message)}\n`);
  }

  /** Goes on serving for a while, if anything has been shared. The server ends that sooner when nobody needs it. */
  linger(): void {
    if (this.torrents) setTimeout(this.end, LINGER_MS).unref();
    else this.end();
  }

  private listen(response: IncomingMessage): void {
    const address = response.socket.localAddress as string;
    response.on('close', () => this.end(new Error('the connection was cut')));
    const lines = createInterface({ input: response }).on('error', () => undefined);
    lines.on('line', (line) => {
      this.heardAt = performance.now();
      try {
        if (!this.ended.signal.aborted) this.obey(JSON.parse(line), address);
      } catch (error) {
        this.end(error);
      }
    });
  }

  private tick(): void {
    const now = performance.now();
    if (now - this.heardAt > 3 * SWARM_HEARTBEAT_MS) this.end(new Error('it went silent'));
    else if (this.isReceiving) this.send({ type: 'receiving' });
    else if (now - this.sentAt > SWARM_HEARTBEAT_MS) this.send({ type: 'alive' });
    this.isReceiving = false;
    this.torrents?.reportStalls();
  }

  private obey(order: SwarmOrder, address: string): void {
    try {
      if (order.type === 'key') this.torrents ??= this.share(Buffer.from(order.key, 'base64'), address);
    } catch (error) {
      throw new EngineFailure((error as Error).message);
    }
    if (!('part' in order) || this.has.has(order.part)) return;
    if (order.type === 'fetch') this.fetch(order.part);
    else this.torrents?.take(order.part, order.peer, Buffer.from(order.pieces, 'base64'));
  }

  private share(key: Buffer, address: string): Torrents {
    return new Torrents({
      parts: this.parts,
      buffers: this.buffers,
      key,
      address,
      maxFiles: this.budget.files,
      report: (report) => this.send(report),
      onFailure: ({ message }) => this.end(new EngineFailure(message)),
      // The engine has checked each piece, but only against SHA-1, and what reaches a disk does not rest on that.
      onPart: async (part, data) => {
        if (await mismatchInPart(this.parts[part] as Part, data)) return false;
        this.fetching.get(part)?.abort();
        this.arrive({ part, data, source: 'peers' }, true);
        return true;
      },
    });
  }

  private fetch(part: number): void {
    const fetch = new AbortController();
    this.fetching.set(part, fetch);
    this.client
      .part(part, this.parts[part] as Part, this.buffers.take(), fetch.signal, () => (this.isReceiving = true))
      .then((data) => {
        if (fetch.signal.aborted) return;
        this.arrive({ part, data, source: 'server' }, this.torrents?.keep(part, data) ?? false);
      })
      .catch((error: unknown) => fetch.signal.aborted || this.end(error))
      .finally(() => this.fetching.delete(part));
  }

  private arrive(arrival: Arrival, keeps: boolean): void {
    const { part, source } = arrival;
    if (this.has.has(part)) return;
    this.has.add(part);
    this.send({ type: 'has', part, source, keeps });
    this.arrivals.put(arrival);
  }
}

/** Every part once: the head, and then the others in the order in which the server and other machines give them. */
export async function* swarmParts(
  client: LibraryClient,
  parts: Part[],
  buffers: PartBuffers,
  signal: AbortSignal,
): AsyncGenerator<Arrival> {
  const written = new Set<number>();
  const retries = new Retries(client);
  const budget = await measureBudget(parts);
  if (parts.reduce((sum, { length }) => sum + length, 0) < MIN_SHARED_BYTES) budget.files = 0;
  else if (budget.files === 0)
    client.log('This machine has too little memory or temporary space to share the image with others');
  while (written.size < parts.length) {
    signal.throwIfAborted();
    const session = new Session(client, parts, buffers, written, { ...budget }, signal);
    try {
      const beforeHead: Arrival[] = [];
      while (written.size < parts.length) {
        const hasHead = written.has(HEAD_PART);
        const arrival = (hasHead && beforeHead.shift()) || ((await session.arrivals.take()) as Arrival);
        if (!hasHead && arrival.part !== HEAD_PART) {
          beforeHead.push(arrival);
          continue;
        }
        yield arrival;
        written.add(arrival.part);
        session.send({ type: 'written', part: arrival.part });
        retries.reset();
      }
    } catch (error) {
      if (error instanceof EngineFailure) {
        client.log(`Cannot share the image with other machines, so the rest comes from the server: ${error.message}`);
        budget.files = 0;
      } else await retries.after(error, signal);
    } finally {
      if (written.size < parts.length) session.end();
      else session.linger();
    }
  }
}
