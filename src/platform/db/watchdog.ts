import { BACKEND, type Backend, type Connection, NoAnswer } from './connection.ts';

// Time is counted in ticks and not by the clock, so that a process that was itself paused blames no connection.
export const TICK_MS = 1000;
const PING_AFTER_TICKS = 3;
const WITNESS_TICKS = 5;
const ALL_SILENT_TICKS = 15;
const MAX_STRIKES = 4;
/** A backend shows no work while a large statement is still on its way to it. */
const SLOWEST_BYTES_PER_TICK = 50_000;

/** A backend that waits for its client is not working. */
const WORKING = `select ${BACKEND}, array(select pid from pg_stat_get_activity(null) where pid = any($1)
  and coalesce(state, '') not like 'idle%' and wait_event_type is distinct from 'Client') as working`;

/** A pid may be another client's by now. Then its last statement began after we gave the connection up. */
const END_ORPHANS = `select pg_terminate_backend(pid) from pg_stat_activity join unnest($1::int[], $2::float8[]) o (pid, ms)
  using (pid) where usename = session_user and pid <> pg_backend_pid() and query_start < now() - ms * interval '1 ms'`;

interface Watch {
  /** The connection's counts of bytes: when it was last heard, and when it last had nothing to send. */
  read: number;
  written: number;
  quietTicks: number;
  /** How often in a row it waited for a backend that was not working. */
  strikes: number;
}

/**
 * Finds connections that have died with no reset, which TCP takes a quarter of an hour to notice. A time limit on
 * statements would also end a migration or a wait for a lock. So another connection, the witness, asks PostgreSQL
 * whether the backend of a quiet connection is working.
 */
export class Watchdog {
  private readonly watches = new Map<Connection, Watch>();
  /** The backends of dropped connections. They know nothing of it, and keep their locks. */
  private readonly orphans = new Map<Backend, number>();
  private silentTicks = 0;

  add(connection: Connection): void {
    this.watches.set(connection, { read: 0, written: 0, quietTicks: 0, strikes: 0 });
    connection.once('end', () => this.watches.delete(connection));
  }

  drop(reason: string, which: (connection: Connection) => boolean = () => true): void {
    for (const connection of [...this.watches.keys()].filter(which)) {
      this.watches.delete(connection);
      if (connection.backend) this.orphans.set(connection.backend, performance.now());
      connection.drop(new NoAnswer(reason));
    }
  }

  tick(witness: Connection | undefined): void {
    this.silentTicks++;
    for (const [connection, watch] of this.watches) {
      if (!connection.backend) continue;
      const { bytesRead: read, bytesWritten: written } = connection.traffic;
      if (read !== watch.read) {
        Object.assign(watch, { read, quietTicks: 0, strikes: 0 });
        this.silentTicks = 0;
      } else watch.quietTicks++;
      if (!connection.readyForQuery) {
        if (connection === witness && watch.quietTicks > WITNESS_TICKS)
          this.drop('no answer', (each) => each === witness);
        continue;
      }
      watch.written = written;
      if (watch.quietTicks >= PING_AFTER_TICKS && connection.getTransactionStatus() === 'I')
        connection.query('select').catch(() => undefined);
    }
    if (this.silentTicks >= ALL_SILENT_TICKS)
      this.drop(`no answer in ${ALL_SILENT_TICKS} s`, ({ backend }) => backend !== undefined);
  }

  /** Drops the connections that wait in vain, and ends their backends. Returns the witness's backend as it is now. */
  async ask(witness: Connection): Promise<Backend> {
    const waiting = [...this.watches].filter(([each, { quietTicks }]) => !each.readyForQuery && quietTicks > 0);
    const pids = waiting.flatMap(([{ backend }]) => backend?.pid ?? []);
    const { rows } = await witness.query<Backend & { working: number[] }>(WORKING, [pids]);
    const { working, ...own } = rows[0] as (typeof rows)[number];
    for (const [connection, watch] of waiting) {
      const { bytesRead, bytesWritten } = connection.traffic;
      const isAlive = bytesRead !== watch.read || working.includes(connection.backend?.pid ?? 0);
      watch.strikes = isAlive ? 0 : watch.strikes + 1;
      if (watch.strikes >= MAX_STRIKES + Math.floor((bytesWritten - watch.written) / SLOWEST_BYTES_PER_TICK))
        this.drop('the connection has gone silent', (each) => each === connection);
    }
    await this.endOrphans(witness, own);
    return own;
  }

  private async endOrphans(witness: Connection, { server }: Backend): Promise<void> {
    const orphans = [...this.orphans];
    const here = orphans.filter(([backend]) => backend.server === server);
    const values = [here.map(([{ pid }]) => pid), here.map(([, droppedAt]) => performance.now() - droppedAt)];
    if (here.length > 0)
      await witness.query(END_ORPHANS, values).catch((error: { code?: string }) => {
        // Without the right to end them, they are left to PostgreSQL's own time limits.
        if (error.code !== '42501') throw error;
      });
    for (const [backend] of orphans) this.orphans.delete(backend);
  }
}
