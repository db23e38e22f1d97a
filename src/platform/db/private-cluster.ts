import { execFile } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { appendFile, chmod, chown, lstat, mkdir, readdir, readFile, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { MiB } from '../../contract/protocol/scalars.ts';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import { freeBytes } from '../system/disk-space.ts';
import { withConnection } from './link.ts';
import { findPostgres } from './postgres-programs.ts';

const execute = promisify(execFile);
const succeeds = (command: Promise<unknown>): Promise<boolean> => command.then(Boolean, () => false);

// A unix socket's path holds 107 bytes, and PostgreSQL adds `/.s.PGSQL.5432`.
const MAX_SOCKET_DIRECTORY_LENGTH = 90;

/** With less, PostgreSQL may lack room for its next WAL file. */
const FULL_BYTES = 32 * MiB;
const JOIN_SECONDS = 60;

const [MIN_WAL_MB, MAX_WAL_MB] = [32, 2048];

const SETTINGS = `
listen_addresses = ''
shared_buffers = 256MB
max_wal_size = ${MAX_WAL_MB}MB
random_page_cost = 1.1
jit = off
`;

interface Owner {
  uid: number;
  gid: number;
}

/** PostgreSQL refuses to run as root. */
async function unprivilegedOwner(): Promise<Owner | undefined> {
  if (process.getuid?.() !== 0) return undefined;
  for (const user of ['postgres', 'nobody']) {
    const entry = await execute('getent', ['passwd', user]).catch(() => undefined);
    const [, , uid, gid] = entry?.stdout.split(':') ?? [];
    if (uid && gid) return { uid: Number(uid), gid: Number(gid) };
  }
  throw new IngotError(
    'failed',
    'PostgreSQL will not run as root, and there is no user named postgres. Add one, or set DATABASE_URL',
  );
}

/** Undefined if there is room. PostgreSQL's own errors often hide this cause, and its log is on that disk. */
export async function fullDiskAdvice(directory: string): Promise<string | undefined> {
  if ((await freeBytes(directory)) >= FULL_BYTES) return undefined;
  return `The disk of ${directory} is full. Free some space there, but delete none of PostgreSQL's files`;
}

/** A PostgreSQL cluster in the data directory, reached only through a private unix socket. */
export class PrivateCluster {
  private walMegabytes?: number;

  private constructor(
    private readonly home: string,
    private readonly socketDirectory: string,
    private readonly bin: string,
    private readonly owner: Owner | undefined,
  ) {}

  private static async at(dataDir: string): Promise<{ cluster: PrivateCluster; exists: boolean }> {
    const home = join(dataDir, 'postgres');
    const version = await readFile(join(home, 'data/PG_VERSION'), 'utf8').then(Number, () => undefined);
    // pg_ctl passes its options to a shell, so a path with unusual characters is not used either.
    const plain = home.length <= MAX_SOCKET_DIRECTORY_LENGTH && /^[\w./-]+$/.test(home);
    const socketDirectory = plain ? home : `/tmp/ingot-${createHash('sha256').update(home).digest('hex').slice(0, 16)}`;
    const cluster = new PrivateCluster(home, socketDirectory, findPostgres(version), await unprivilegedOwner());
    return { cluster, exists: version !== undefined };
  }

  /** Creates the cluster if there is none, and starts it. The caller must have locked the data directory. */
  static async open(dataDir: string): Promise<PrivateCluster> {
    const { cluster, exists } = await PrivateCluster.at(dataDir);
    await cluster.prepareDirectories(dataDir);
    if (!exists) await cluster.create();
    await cluster.start();
    // It fails on a full disk, which must not keep a backup from being made.
    await cluster.fitWal().catch(() => undefined);
    return cluster;
  }

  /** The URL of a cluster that another process runs. That one may be starting it, and is not disturbed. */
  static async join(dataDir: string): Promise<string> {
    const { cluster } = await PrivateCluster.at(dataDir);
    await cluster.prepareDirectories(dataDir);
    for (let waited = 0; !(await cluster.isReady()); waited++) {
      if (waited === JOIN_SECONDS || (await fullDiskAdvice(dataDir))) throw await cluster.failure('does not answer');
      await sleep(1000);
    }
    return cluster.url;
  }

  get url(): string {
    return `postgres://ingot@localhost/postgres?host=${encodeURIComponent(this.socketDirectory)}&port=5432&sslmode=disable`;
  }

  get logFile(): string {
    return join(this.home, 'postgres.log');
  }

  private get data(): string {
    return join(this.home, 'data');
  }

  private async prepareDirectories(dataDir: string): Promise<void> {
    const self = process.getuid?.();
    for (const directory of new Set([this.home, this.socketDirectory])) {
      await mkdir(directory, { recursive: true, mode: 0o700 });
      const { uid } = await lstat(directory);
      if (uid !== self && uid !== this.owner?.uid) {
        throw new IngotError(
          'failed',
          `${directory} belongs to another user. Run the server as that user, or use another --data-dir`,
        );
      }
      if (this.owner) await chown(directory, this.owner.uid, this.owner.gid);
    }
    if (this.owner) await chmod(dataDir, (await stat(dataDir)).mode | 0o001);
  }

  private async run(program: string, args: string[]): Promise<unknown> {
    const path = join(this.bin, program);
    const options = { cwd: '/', env: { PATH: process.env.PATH, LC_ALL: 'C' } };
    const asOwner = { ...options, ...this.owner };
    if (!this.owner || (await succeeds(execute('test', ['-x', this.home], asOwner))))
      return execute(path, args, asOwner);
    // PostgreSQL's user may not enter a parent of the data directory, such as /root. One capability lets it pass,
    // which is safer than opening that directory to all users.
    const identity = [`--reuid=${this.owner.uid}`, `--regid=${this.owner.gid}`, '--clear-groups'];
    const capability = ['--inh-caps=+dac_read_search', '--ambient-caps=+dac_read_search'];
    return execute('setpriv', [...identity, ...capability, path, ...args], options);
  }

  private async create(): Promise<void> {
    // It is created under another name and then renamed, so that a crash leaves no incomplete cluster.
    // The name is new each time, because the initdb of a process that was killed may still be writing.
    const fresh = `${this.data}.new-${randomUUID()}`;
    await this.run('initdb', ['-D', fresh, '-U', 'ingot', '-A', 'trust', '-E', 'UTF8', '--locale=C']).catch(
      (error: unknown) => {
        throw new IngotError('failed', `cannot create the database in ${this.home}: ${messageOf(error).trim()}`);
      },
    );
    await appendFile(join(fresh, 'postgresql.conf'), SETTINGS);
    await rename(fresh, this.data);
    for (const name of await readdir(this.home))
      if (name.startsWith('data.new'))
        await rm(join(this.home, name), { recursive: true, force: true, maxRetries: 5 }).catch(() => undefined);
  }

  /** Does nothing if PostgreSQL is running, which it still is after Ingot's server was killed. */
  async start(): Promise<void> {
    const args = ['start', '-w', '-t', '600', '-D', this.data, '-l', this.logFile, '-o', `-k ${this.socketDirectory}`];
    for (let tries = 1; !(await this.isReady()); tries++) {
      await this.stop();
      if (await succeeds(this.run('pg_ctl', args))) return;
      // The pg_ctl of a process that was killed may have got there first.
      if (tries === 2 || !(await this.hasPostmaster())) throw await this.failure('did not start');
    }
  }

  /** Keeps the WAL to a part of the free space. Even deleting an image writes as much WAL as the image is large. */
  async fitWal(): Promise<void> {
    const advice = await fullDiskAdvice(this.home);
    if (advice) throw new IngotError('failed', advice);
    const share = 2 ** Math.floor(Math.log2((await freeBytes(this.home)) / MiB / 8));
    const megabytes = Math.min(MAX_WAL_MB, Math.max(MIN_WAL_MB, share));
    if (megabytes === this.walMegabytes) return;
    await withConnection(this.url, async (client) => {
      const change = megabytes === MAX_WAL_MB ? 'reset max_wal_size' : `set max_wal_size = ${megabytes}`;
      await client.query(`alter system ${change}`);
      await client.query('select pg_reload_conf()');
    });
    this.walMegabytes = megabytes;
  }

  private isReady(): Promise<boolean> {
    return succeeds(this.run('pg_isready', ['-h', this.socketDirectory, '-U', 'ingot', '-d', 'postgres']));
  }

  private async failure(what: string): Promise<IngotError> {
    const lastLines = (await readFile(this.logFile, 'utf8').catch(() => '')).trim().split('\n').slice(-3).join('\n');
    const cause = (await fullDiskAdvice(this.home)) ?? `The end of ${this.logFile}:\n${lastLines}`;
    return new IngotError('failed', `the private PostgreSQL ${what}. ${cause}`);
  }

  async stop(): Promise<void> {
    if (await this.hasPostmaster()) await this.run('pg_ctl', ['stop', '-w', '-m', 'fast', '-D', this.data]);
  }

  async hasPostmaster(): Promise<boolean> {
    const pid = Number.parseInt(await readFile(join(this.data, 'postmaster.pid'), 'utf8').catch(() => ''), 10);
    if (!existsSync('/proc/self')) return pid > 0;
    // After a power cut that id may be another process's, which must not get pg_ctl's signal.
    return (await readFile(`/proc/${pid}/cmdline`, 'utf8').catch(() => '')).includes(this.data);
  }
}
