import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type pg from 'pg';
import { messageOf } from '../../contract/schema/errors.ts';
import type { Log } from '../system/log.ts';
import type { Link } from './link.ts';

const CHANNEL = 'ingot';
const GAP = Symbol('gap');
// A NOTIFY payload holds 8,000 bytes.
const MAX_PAYLOAD_BYTES = 7000;
const NOTIFY = "select set_config('synchronous_commit', 'off', true), pg_notify($1, $2)";

/**
 * Tells this replica and all others that something changed, by topic and id. A notification can be lost, so a
 * subscriber also reads the database from time to time, and after a gap.
 *
 * NOTIFY is sent after the commit, in batches and on a connection of its own: inside a transaction it takes a
 * database-wide lock until the commit's fsync ends, so all commits would run one at a time.
 */
export class Notifications {
  private readonly origin = randomUUID();
  private readonly emitter = new EventEmitter().setMaxListeners(0);
  private readonly outbox = new Set<string>();
  private client: pg.Client | undefined;
  private sending: Promise<void> | undefined;
  private reconnect: NodeJS.Timeout | undefined;
  private missed = false;
  private closed = false;

  constructor(
    private readonly link: Link,
    private readonly log: Log,
  ) {}

  /** Returns the function that unsubscribes. A record kind's topic is its name, such as `Hardware`. */
  subscribe(topic: string, listener: (id: string) => void): () => void {
    this.emitter.on(topic, listener);
    return () => this.emitter.off(topic, listener);
  }

  /** Called when notifications may have been lost. */
  onGap(listener: () => void): () => void {
    this.emitter.on(GAP, listener);
    return () => this.emitter.off(GAP, listener);
  }

  publish(topic: string, id: string): void {
    this.emitter.emit(topic, id);
    this.send(`${topic} ${id}`);
  }

  /** Tells every replica that notifications were lost, as when a replica died between a commit and its NOTIFY. */
  publishGap(): void {
    this.emitter.emit(GAP);
    this.send('gap');
  }

  async listen(): Promise<void> {
    let client: pg.Client | undefined;
    try {
      client = await this.link.connect();
      client.on('notification', ({ payload }) => this.receive(payload ?? ''));
      await client.query(`listen ${CHANNEL}`);
      if (this.closed) return await client.end();
      this.client = client.once('end', () => this.listenAgain());
      if (this.missed) this.publishGap();
      this.missed = false;
    } catch (error) {
      this.log.debug({ error: messageOf(error) }, 'cannot listen for changes');
      await client?.end();
      this.listenAgain();
    }
  }

  private listenAgain(): void {
    if (this.client && !this.closed) this.log.warn('lost the connection to the database; connecting again');
    this.client = undefined;
    this.missed = true;
    if (!this.closed) this.reconnect = setTimeout(() => void this.listen(), 500);
  }

  private receive(payload: string): void {
    const [origin, ...lines] = payload.split('\n');
    if (origin === this.origin) return;
    for (const line of lines) {
      const [topic = '', id] = line.split(' ');
      this.emitter.emit(id === undefined ? GAP : topic, id);
    }
  }

  private send(line: string): void {
    if (!this.client) return;
    this.outbox.add(line);
    this.sending ??= this.drain();
  }

  private async drain(): Promise<void> {
    await new Promise(setImmediate);
    while (this.outbox.size > 0) {
      let payload = this.origin as string;
      for (const line of this.outbox) {
        if (payload.length > MAX_PAYLOAD_BYTES) break;
        payload += `\n${line}`;
        this.outbox.delete(line);
      }
      // A failure ends the connection, and the next one begins with a gap.
      await this.client?.query(NOTIFY, [CHANNEL, payload]).catch(() => undefined);
    }
    this.sending = undefined;
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.reconnect);
    await this.sending;
    await this.client?.end();
  }
}
