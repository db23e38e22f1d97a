import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFile, chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { until } from '../../../src/apps/lab/until.ts';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { parseDatabaseUrl } from '../../../src/platform/db/url.ts';
import { sql } from '../../support/database.ts';

export const execute = promisify(execFile);
export const program = (name: string) => join(findPostgres(), name);

const isRoot = process.getuid() === 0;
/** Neither PostgreSQL nor PgBouncer runs as root. */
const unprivileged = [
  'setpriv',
  ...(isRoot ? ['--reuid=postgres', '--regid=postgres', '--clear-groups'] : []),
  '--pdeathsig=QUIT',
];

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Real servers on loopback, until `close`. `enter` goes before each command, for a namespace. */
export class Servers {
  private readonly stops: (() => unknown)[] = [];

  constructor(private readonly enter: string[] = []) {}

  async directory() {
    const directory = await mkdtemp(join(tmpdir(), 'ingot-test-'));
    this.stops.push(() => rm(directory, { recursive: true }));
    if (isRoot) await chown(directory, Number((await execute('id', ['-u', 'postgres'])).stdout), 0);
    return directory;
  }

  run(...command: string[]) {
    return execute(unprivileged[0], [...unprivileged.slice(1), ...command], { cwd: '/' });
  }

  private async serve(command: string[], ready: RegExp) {
    const [first, ...rest] = [...this.enter, ...unprivileged, ...command];
    const child = spawn(first, rest, { cwd: '/', stdio: ['ignore', 'ignore', 'pipe'] });
    const exited = once(child, 'exit');
    this.stops.push(() => child.kill('SIGQUIT') && exited);
    let log = '';
    child.stderr.on('data', (text) => (log += text));
    await until(
      `${command[0]} to start`,
      60,
      () => {
        if (child.exitCode !== null) throw new Error(log);
        return ready.test(log) || undefined;
      },
      20,
    );
  }

  /** A new cluster, or a standby of another. `local` is the URL of its unix socket. */
  async postgres({ standbyOf, settings = '' }: { standbyOf?: { local: string }; settings?: string } = {}) {
    const [directory, port] = [await this.directory(), await freePort()];
    const data = `${directory}/data`;
    if (standbyOf) await this.run(program('pg_basebackup'), '-RN', '-cfast', '-D', data, '-d', standbyOf.local);
    else await this.run(program('initdb'), '-N', '-D', data, '-U', 'ingot', '-A', 'trust', '-E', 'UTF8', '--locale=C');
    await appendFile(`${data}/postgresql.conf`, `fsync = off\nlisten_addresses = '127.0.0.1'\n${settings}\n`);
    await this.serve([program('postgres'), '-D', data, '-k', directory, '-p', `${port}`], /ready to accept/);
    const local = `postgres://ingot@localhost/postgres?host=${directory}&port=${port}`;
    return {
      data,
      port,
      local,
      url: `postgres://ingot@127.0.0.1:${port}/postgres`,
      sql: (text: string) => sql(local, text),
    };
  }

  /** PgBouncer before the database at `url`, with its default settings but for these. */
  async pgbouncer(url: string, settings = '') {
    const [directory, port] = [await this.directory(), await freePort()];
    const { hosts, parameters } = parseDatabaseUrl(url);
    await writeFile(`${directory}/users`, '"ingot" "marker-p@ss"\n');
    await writeFile(
      `${directory}/ini`,
      `[databases]\npooled = host=${hosts[0].host} port=${hosts[0].port} dbname=${parameters.dbname}\n[pgbouncer]
listen_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\nauth_file = ${directory}/users\nadmin_users = ingot\n${settings}\n`,
    );
    await this.serve(['/usr/sbin/pgbouncer', `${directory}/ini`], /process up/);
    const base = `postgres://ingot:marker-p%40ss@127.0.0.1:${port}`;
    return { port, url: `${base}/pooled`, admin: (command: string) => sql(`${base}/pgbouncer`, command) };
  }

  /** A relay to the database at `url`, which can swallow all that its connections send, their ends included. */
  async relay(url: string) {
    const { hosts, parameters } = parseDatabaseUrl(url);
    const pairs: { sockets: Socket[]; isSilent: boolean; sent: string }[] = [];
    const relay = { url: '', takesNew: true, bytesPerSecond: 0 };
    const server = createServer({ allowHalfOpen: true }, (client) => {
      const sockets = [client, connect(`${hosts[0].host}/.s.PGSQL.${hosts[0].port}`)];
      const pair = { sockets, isSilent: !relay.takesNew, sent: '' };
      pairs.push(pair);
      client.on('data', (data) => {
        pair.sent = (pair.sent + data).slice(0, 100_000);
        if (!relay.bytesPerSecond) return;
        client.pause();
        setTimeout(() => client.resume(), (1000 * data.length) / relay.bytesPerSecond);
      });
      for (const [from, to] of [sockets, sockets.toReversed()]) {
        from.on('data', (data) => pair.isSilent || to.write(data)).on('error', () => {});
        for (const event of ['end', 'close']) from.on(event, () => pair.isSilent || to.end());
      }
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    this.stops.push(() => server.close() && pairs.flatMap(({ sockets }) => sockets).map((socket) => socket.destroy()));
    return Object.assign(relay, {
      url: `postgres://ingot@127.0.0.1:${(server.address() as AddressInfo).port}/${parameters.dbname}`,
      hasSeen: (text: string) => pairs.some(({ sent }) => sent.includes(text)),
      /** For good: the connections that exist now and have sent this text. */
      silence(text = '') {
        for (const pair of pairs) pair.isSilent ||= pair.sent.includes(text);
      },
    });
  }

  async close() {
    for (const stop of this.stops.splice(0).reverse()) await stop();
  }
}
