import { Socket } from 'node:net';
import pg from 'pg';
import type { Tls } from './tls.ts';
import type { DatabaseHost, DatabaseUrl } from './url.ts';

/** One way to the database. */
export interface Route extends DatabaseHost {
  url: DatabaseUrl;
  tls: Tls;
}

/** The process that serves a connection. */
export interface Backend {
  pid: number;
  /** Tells one running PostgreSQL from any other. */
  server: string;
  writable: boolean;
}

/** The columns of a `Backend`. */
export const BACKEND = `pg_backend_pid() as pid, extract(epoch from pg_postmaster_start_time())::text as server,
  current_setting('transaction_read_only') = 'off' as writable`;

export const APPLICATION_NAME = 'ingot-server';
export const READ_ONLY = 'it is read-only, as a standby is';
const GOODBYE_MS = 2000;

export class NoAnswer extends Error {}

function configOf({ host, port, tls, url: { parameters } }: Route, name: string): pg.ClientConfig {
  const { user, password, dbname, options, application_name: given, channel_binding, sslnegotiation } = parameters;
  // Nothing is added to the start-up packet, because PgBouncer refuses a parameter that it does not track.
  return {
    ...{ host, port, user, password, options, database: dbname },
    ssl: tls && { ...tls },
    sslnegotiation: tls && sslnegotiation === 'direct' ? 'direct' : 'postgres',
    enableChannelBinding: channel_binding === 'require',
    // The migration 014_private_fields.sql refuses writes under the name `ingot`, which version 0.1.0 used.
    application_name: given && given !== 'ingot' ? given : name,
    statement_timeout: Number(parameters.statement_timeout) || undefined,
    lock_timeout: Number(parameters.lock_timeout) || undefined,
  };
}

/** A client that neither opens nor closes without a deadline, and that can be dropped at any moment. */
export class Connection extends pg.Client {
  /** Set once it is open. */
  backend: Backend | undefined;
  /** From pg: false while a statement is unanswered. */
  declare readonly readyForQuery: boolean;
  /** From pg: the process id in the server's greeting. A pooler makes one up. */
  declare readonly processID: number;

  constructor(
    readonly route: Route,
    name: string,
    private readonly socket = new Socket(),
  ) {
    super({ ...configOf(route, name), stream: () => socket });
    // A connection that breaks between queries emits an event, which would otherwise end the process.
    this.on('error', () => undefined);
  }

  get traffic(): Pick<Socket, 'bytesRead' | 'bytesWritten'> {
    return this.connection.stream as Socket;
  }

  async open(): Promise<this> {
    const { connectSeconds, needsWritable } = this.route.url;
    let silence = `no answer in ${connectSeconds} s`;
    const deadline = setTimeout(() => this.drop(new NoAnswer(silence)), connectSeconds * 1000);
    try {
      await super.connect();
      silence += ' after the login. If it is a pooler, its pool is full or its database is down';
      const [backend] = (await this.query<Backend>(`select ${BACKEND}`)).rows;
      if (needsWritable && !backend?.writable) throw new Error(READ_ONLY);
      this.backend = backend;
      return this;
    } catch (error) {
      void this.end();
      throw error;
    } finally {
      clearTimeout(deadline);
    }
  }

  /** Fails whatever waits on it with `error`. */
  drop(error: Error): void {
    const { socket } = this;
    if (socket.destroyed) return;
    // A plain close would keep sending, and a statement that has failed here could arrive minutes later.
    if (socket.remotePort && socket.readyState === 'open') socket.resetAndDestroy();
    else socket.destroy();
    this.connection.emit('error', error);
  }

  override async end(callback?: (error: Error) => void): Promise<void> {
    const deadline = setTimeout(() => this.socket.destroy(), GOODBYE_MS);
    await super.end();
    clearTimeout(deadline);
    (callback as (() => void) | undefined)?.();
  }
}
