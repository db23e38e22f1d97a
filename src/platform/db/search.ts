import pg from 'pg';
import { formatEndpoint } from '../../contract/schema/addresses.ts';
import { unique } from '../../contract/schema/collections.ts';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { Connection, NoAnswer } from './connection.ts';
import { TryAgainLater } from './errors.ts';
import { tlsChoices } from './tls.ts';
import type { DatabaseHost, DatabaseUrl } from './url.ts';

export class SharedSessions extends TryAgainLater {
  constructor(host: DatabaseHost) {
    super(
      `the pooler at ${formatEndpoint(host)} shares a session between clients, and Ingot needs its own for LISTEN and prepared statements. In PgBouncer, set pool_mode=session for this database, or give DATABASE_URL the address of PostgreSQL itself`,
    );
  }
}

async function open(connection: Connection, signal: AbortSignal): Promise<Connection> {
  signal.throwIfAborted();
  const drop = (): void => connection.drop(new NoAnswer('the search has ended'));
  signal.addEventListener('abort', drop);
  return connection.open().finally(() => signal.removeEventListener('abort', drop));
}

/**
 * A pooler does not tell its mode, and this test leaves nothing in a shared session. A pooler that hands out the
 * session last used gives both clients the same one. One that hands them out in turn gives one client two.
 */
async function requireOwnSession(first: Connection, name: string, signal: AbortSignal): Promise<void> {
  if (first.processID === first.backend?.pid) return;
  const second = await open(new Connection(first.route, name), signal);
  const question = { text: 'select pg_backend_pid() as pid', query_timeout: first.route.url.connectSeconds * 1000 };
  try {
    if (first.backend?.pid === second.backend?.pid) throw new SharedSessions(first.route);
    for (const each of [second, first, first, second, second, first])
      if ((await each.query(question)).rows[0].pid !== each.backend?.pid) throw new SharedSessions(first.route);
  } finally {
    await second.end();
  }
}

function reasonOf(error: unknown): string {
  if (error instanceof AggregateError) return reasonOf(error.errors[0]);
  const isUntrusted = /SELF_SIGNED|UNABLE_TO_/.test((error as NodeJS.ErrnoException).code ?? '');
  return `${messageOf(error)}${isUntrusted ? " (give its authority's certificate as sslrootcert)" : ''}`;
}

async function openHost(url: DatabaseUrl, host: DatabaseHost, name: string, signal: AbortSignal): Promise<Connection> {
  const errors: unknown[] = [];
  for (const tls of tlsChoices(url, host)) {
    const connection = new Connection({ ...host, url, tls }, name);
    try {
      return await open(connection, signal);
    } catch (error) {
      if (error instanceof pg.DatabaseError && error.code === '3D000')
        throw new Error(`${formatEndpoint(host)}: ${error.message}. Create it with: createdb ${connection.database}`);
      errors.push(error);
      if (error instanceof NoAnswer) break;
    }
  }
  const reasons = unique(errors.map(reasonOf));
  const telling = reasons.filter((reason) => reasons.length === 1 || !reason.includes('does not support SSL'));
  throw new Error(`${formatEndpoint(host)}: ${telling.join(', and ')}`);
}

/** Connects to the host that Ingot can use. All are asked at once, so that a silent one delays no other. */
export async function findDatabase(url: DatabaseUrl, name: string, signal: AbortSignal): Promise<Connection> {
  const search = new AbortController();
  const end = (): void => search.abort();
  signal.throwIfAborted();
  signal.addEventListener('abort', end);
  const attempts = url.hosts.map((host) => openHost(url, host, name, search.signal));
  let found: Connection | undefined;
  try {
    const connection = await Promise.any(attempts);
    await requireOwnSession(connection, name, search.signal);
    found = connection;
    return found;
  } catch (error) {
    const errors: unknown[] = error instanceof AggregateError ? error.errors : [error];
    const reasons = errors.map(messageOf).join('; ');
    throw (
      errors.find((each) => each instanceof IngotError) ??
      new TryAgainLater(
        `cannot use PostgreSQL at ${reasons}${reasons.includes('createdb') ? '' : '. Check DATABASE_URL, or unset it to use a private database in the data directory'}`,
      )
    );
  } finally {
    signal.removeEventListener('abort', end);
    end();
    for (const attempt of attempts)
      attempt.then((each) => (each === found ? undefined : each.end())).catch(() => undefined);
  }
}
