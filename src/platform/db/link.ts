import pg from 'pg';
import { messageOf } from '../../contract/schema/errors.ts';
import type { Log } from '../system/log.ts';
import { Connection, NoAnswer, READ_ONLY, type Route } from './connection.ts';
import { TryAgainLater } from './errors.ts';
import { findDatabase, SharedSessions } from './search.ts';
import { type DatabaseUrl, parseDatabaseUrl } from './url.ts';
import { TICK_MS, Watchdog } from './watchdog.ts';

const POOL_WAIT_SECONDS = 15;

/** All connections to a database are made here. It follows the primary through a failover, and watches each one. */
export class Link {
  private readonly url: DatabaseUrl;
  private readonly watchdog = new Watchdog();
  private readonly closing = new AbortController();
  private route: Route | undefined;
  /** The connection that found the route. It stays open for the watchdog, even when the database is full. */
  private witness: Connection | undefined;
  private searching: Promise<Connection> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private isChecking = false;
  /** Set while the route must not be used. */
  private refusal: Error | undefined;
  private lastProblem: string | undefined;

  constructor(
    url: string,
    /** The `application_name` of its connections, unless the URL has one. */
    private readonly name: string,
    private readonly log?: Log,
  ) {
    this.url = parseDatabaseUrl(url);
  }

  /** Resolves once it has a route. */
  async ready(): Promise<void> {
    if (this.refusal) throw this.refusal;
    if (!this.route) await this.search();
  }

  async connect(): Promise<Connection> {
    await this.ready();
    return this.open(new Connection(this.route as Route, this.name));
  }

  /** Wait for `ready` before each use. */
  pool(config: pg.PoolConfig): pg.Pool {
    const link = this;
    class Pooled extends Connection {
      constructor() {
        super(link.route as Route, link.name);
      }

      override connect(done?: unknown): Promise<this> {
        const opening = link.open(this);
        // The pool passes a callback, which takes no error on success.
        const tell = done as ((error?: Error) => void) | undefined;
        opening.then(() => tell?.(), tell);
        return opening;
      }
    }
    const connectionTimeoutMillis = Math.max(POOL_WAIT_SECONDS, this.url.connectSeconds + 1) * 1000;
    return new pg.Pool({ ...config, connectionTimeoutMillis, Client: Pooled }).on('error', (error) =>
      this.log?.debug({ error: error.message }, 'lost an idle database connection'),
    );
  }

  private async open<T extends Connection>(connection: T): Promise<T> {
    this.watchdog.add(connection);
    await connection.open().catch((error: NodeJS.ErrnoException) => {
      // Unless the database is slow or full, the route may be stale. A new search also reads the TLS files again.
      if (!(error instanceof NoAnswer) && !/^(53|08P01)/.test(error.code ?? '')) void this.witness?.end();
      // No request is at fault for a refused login, whatever its code: on a full disk it is XX000, an internal error.
      throw error instanceof pg.DatabaseError ? new TryAgainLater(error.message, { cause: error }) : error;
    });
    // The address leads to another server by now, as after a change in DNS.
    if (connection.backend?.server !== this.witness?.backend?.server) void this.witness?.end();
    return connection;
  }

  private search(): Promise<Connection> {
    this.searching ??= findDatabase(this.url, this.name, this.closing.signal)
      .then((witness) => this.adopt(witness))
      .finally(() => {
        this.searching = undefined;
      });
    return this.searching;
  }

  private adopt(witness: Connection): Connection {
    const { host, port } = witness.route;
    this.watchdog.drop('the database has moved or restarted', ({ backend, route }) =>
      backend ? backend.server !== witness.backend?.server : route.host !== host || route.port !== port,
    );
    this.watchdog.add(witness);
    witness.once('end', () => {
      if (this.witness === witness) this.witness = undefined;
    });
    if (this.route) this.log?.info({ host, port }, 'connected to the database again');
    this.witness = witness;
    this.route = witness.route;
    this.refusal = undefined;
    this.lastProblem = undefined;
    this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
    return witness;
  }

  private tick(): void {
    this.watchdog.tick(this.witness);
    if (this.isChecking) return;
    this.isChecking = true;
    void this.check()
      .catch((error: unknown) => this.report(error))
      .finally(() => {
        this.isChecking = false;
      });
  }

  private async check(): Promise<void> {
    const witness = this.witness ?? (await this.search());
    const { pid, writable } = await this.watchdog.ask(witness);
    if (this.url.needsWritable && !writable) this.watchdog.drop(READ_ONLY);
    // A pooler's mode was changed. The next search says so.
    else if (pid !== witness.backend?.pid) await witness.end();
  }

  private report(error: unknown): void {
    if (this.closing.signal.aborted) return;
    const problem = messageOf(error);
    if (error instanceof SharedSessions) this.refusal = error;
    if (problem !== this.lastProblem) this.log?.warn({ error: problem }, 'cannot use the database; trying again');
    this.lastProblem = problem;
  }

  /** Call it after its connections and pools have ended. */
  async close(): Promise<void> {
    this.closing.abort();
    await this.searching?.catch(() => undefined);
    clearInterval(this.timer);
    await this.witness?.end();
  }
}

/** For a program that is not the server, or not yet. */
export async function withConnection<T>(
  url: string,
  work: (connection: Connection, link: Link) => Promise<T>,
): Promise<T> {
  const link = new Link(url, 'ingot-command');
  try {
    const connection = await link.connect();
    return await work(connection, link).finally(() => connection.end());
  } finally {
    await link.close();
  }
}
