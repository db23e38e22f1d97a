import { createHash } from 'node:crypto';
import pg from 'pg';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Log } from '../system/log.ts';
import { Notifications } from './changes.ts';
import { type Cipher, MissingKey, type SecretValues, seal, unseal } from './sealing.ts';

/** SQL that PostgreSQL parses once for each connection. For hot queries whose text never varies. */
export interface Prepared {
  name: string;
  text: string;
}

export function prepared(text: string): Prepared {
  return { name: createHash('sha256').update(text).digest('hex').slice(0, 16), text };
}

export interface Queryable {
  /** A column that is selected under the name `secrets` comes decrypted. */
  query<Row>(sql: string | Prepared, values?: unknown[]): Promise<Row[]>;
}

export interface Transaction extends Queryable {
  /** Tells every replica, once this transaction has committed. See `Notifications`. */
  changed(topic: string, id: string): void;
  /** What to write to a `secrets` column, which takes nothing else. */
  seal(secrets: SecretValues): SecretValues;
}

/** Thrown inside a transaction that lost a race, to have it run again. */
export class RetryTransaction extends Error {}

export const APPLICATION_NAME = 'ingot-server';
export const DEADLOCK = '40P01';
const MAX_RUNS = 8;

function sqlState(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? error.code : undefined;
}

/** A lost connection, or a server that is starting, stopping or full, is not the caller's fault and will pass. */
function translate(error: unknown): unknown {
  const state = sqlState(error);
  if (state === '22P05' || state === '22021')
    return new IngotError('invalid', 'text must be valid Unicode, with no NUL character', [], { cause: error });
  if (state !== undefined && !/^(08|53|57P|25P03|25006|55000)/.test(state)) return error;
  return new IngotError('unavailable', `the database is unavailable: ${messageOf(error)}`, [], { cause: error });
}

function noKey(): never {
  throw new MissingKey('no encryption key has been loaded');
}

export class Database implements Queryable {
  cipher: Cipher = { encrypt: noKey, decrypt: noKey };
  readonly changes: Notifications;
  private readonly pool: pg.Pool;

  constructor(url: string, log: Log) {
    this.pool = new pg.Pool({
      // The migration 014_private_fields.sql knows a replica of version 0.1.0 by the name `ingot`.
      connectionString: url.replace(/(?<=[?&]application_name=)ingot(?=&|$)/, APPLICATION_NAME),
      application_name: APPLICATION_NAME,
      max: 12,
      idleTimeoutMillis: 60_000,
      connectionTimeoutMillis: 15_000,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      // A frozen replica must not hold its row locks for ever.
      idle_in_transaction_session_timeout: 60_000,
    });
    // A connection that breaks between queries emits an event, which would otherwise end the process.
    this.pool.on('error', (error) => log.debug({ error: error.message }, 'lost an idle database connection'));
    this.pool.on('connect', (client) => client.on('error', () => undefined));
    this.changes = new Notifications(url, log);
  }

  query<Row>(sql: string | Prepared, values?: unknown[]): Promise<Row[]> {
    return this.run(this.pool, sql, values);
  }

  private async run<Row>(client: pg.Pool | pg.PoolClient, sql: string | Prepared, values?: unknown[]): Promise<Row[]> {
    try {
      const { rows, fields } = await client.query({ ...(typeof sql === 'string' ? { text: sql } : sql), values });
      if (fields?.some(({ name }) => name === 'secrets'))
        for (const row of rows) row.secrets &&= unseal(this.cipher, row.secrets);
      return rows;
    } catch (error) {
      throw translate(error);
    }
  }

  /** `work` may run more than once, so it must have no effect outside the transaction. */
  async transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    for (let runs = 1; ; runs++) {
      try {
        return await this.runOnce(work);
      } catch (error) {
        if (!(error instanceof RetryTransaction || sqlState(error) === DEADLOCK)) throw error;
        if (runs === MAX_RUNS)
          throw new IngotError('conflict', 'other requests keep changing these records; try again');
      }
    }
  }

  private async runOnce<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    const client = await this.pool.connect().catch((error: unknown) => {
      throw translate(error);
    });
    const changed: [topic: string, id: string][] = [];
    let broken = false;
    try {
      await this.run(client, 'begin');
      const result = await work({
        query: (sql, values) => this.run(client, sql, values),
        seal: (secrets) => seal(this.cipher, secrets),
        changed: (topic, id) => changed.push([topic, id]),
      });
      await this.run(client, 'commit');
      for (const [topic, id] of changed) this.changes.publish(topic, id);
      return result;
    } catch (error) {
      await client.query('rollback').catch(() => {
        broken = true;
      });
      throw error;
    } finally {
      client.release(broken);
    }
  }

  async close(): Promise<void> {
    await this.changes.close();
    await this.pool.end();
  }
}
