import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from '../../src/apps/client/client.ts';
import { createDatabase, sql } from './database.ts';
import { ownLoopback } from './loopback.ts';
import { AGENT, INGOT, type Launch, type Launched, launch } from './processes.ts';
import { launchWarm } from './runners.ts';

export interface ServerOptions extends Pick<Launch, 'env' | 'prefix'> {
  /** By default a new database. With null the server runs its private cluster. */
  databaseUrl?: string | null;
  dataDir?: string;
  /** Another version's `ingot`. */
  program?: string;
  /** More flags for `ingot server`. */
  args?: string[];
  /** Where all three ports listen. */
  host?: string;
  /** Starts a new process for the server, each command and each agent, for a test of the processes themselves. */
  newProcesses?: boolean;
  /** Runs the server's periodic work five times as often, for a test that must wait for a sweep. */
  fastSweeps?: boolean;
}

/** The real `ingot server` as a process, with its CLI, its REST API and its agents. */
export class TestServer {
  process!: Launched;
  /** Another version's, for the next `restart`. */
  program: string;
  client!: Client;
  token = '';
  readonly addresses: { api: string; agent: string; boot: string };
  private readonly children: Launched[] = [];

  private constructor(
    /** A scratch directory that goes with the server. */
    readonly directory: string,
    readonly dataDir: string,
    readonly databaseUrl: string | undefined,
    private readonly options: ServerOptions,
  ) {
    this.program = options.program ?? INGOT;
    const any = `${options.host ?? ownLoopback()}:0`;
    this.addresses = { api: any, agent: any, boot: any };
  }

  static async start(options: ServerOptions = {}) {
    const directory = await mkdtemp(join(tmpdir(), 'ingot-test-'));
    const databaseUrl = options.databaseUrl === null ? undefined : (options.databaseUrl ?? (await createDatabase()));
    const server = new TestServer(directory, options.dataDir ?? join(directory, 'data'), databaseUrl, options);
    await server.restart().catch(async (error) => {
      await server.stop();
      throw error;
    });
    return server;
  }

  get url() {
    return `http://${this.addresses.api}`;
  }

  get bootUrl() {
    return `http://${this.addresses.boot}`;
  }

  /** Starts it again on the same ports, after `process.kill`. */
  async restart() {
    const { args = [], prefix, fastSweeps } = this.options;
    const env = { INGOT_TEST_TIME_SCALE: fastSweeps ? '0.2' : undefined, ...this.options.env };
    const flags = Object.entries(this.addresses).flatMap(([name, address]) => [`--${name}-addr`, address]);
    if (this.options.host) flags.push('--behind-proxy');
    this.process = this.launch(
      this.program,
      ['server', '--data-dir', this.dataDir, ...flags, ...args],
      { prefix, env: { DATABASE_URL: this.databaseUrl, XDG_STATE_HOME: join(this.directory, 'state'), ...env } },
      this.databaseUrl ?? this.dataDir,
    );
    const [, api, agent, boot] = await this.process.said(
      /API +https?:\/\/(\S+).*Agents +(\S+).*Boot files +http:\/\/(\S+).*token/s,
    );
    Object.assign(this.addresses, { api, agent, boot });
    this.token = (await readFile(join(this.dataDir, 'admin.token'), 'utf8')).trim();
    this.client = new Client(this.url, this.token);
  }

  /** A REST call below /api/v1. A text body is sent as YAML, anything else as JSON. */
  async api(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
    const isText = typeof body === 'string';
    const response = await fetch(`${this.url}/api/v1${path}`, {
      method,
      body: isText || body === undefined ? body : JSON.stringify(body),
      headers: {
        authorization: `Bearer ${this.token}`,
        'content-type': isText ? 'application/yaml' : 'application/json',
        ...headers,
      },
    });
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.includes('application/json');
    return { status: response.status, text, body: isJson ? JSON.parse(text) : undefined };
  }

  /** Like `api`, but gives the body and throws on an error. */
  async ok(method: string, path: string, body?: unknown) {
    const response = await this.api(method, path, body);
    if (response.status >= 300) throw new Error(`${method} ${path}: ${response.status} ${response.text}`);
    return response.body;
  }

  /** Applies YAML, or records that need no apiVersion. */
  apply(documents: string | object[]) {
    const body =
      typeof documents === 'string'
        ? documents
        : documents.map((document) => ({ apiVersion: 'ingot/v1', ...document }));
    return this.ok('POST', '/apply', body);
  }

  sql(text: string, values?: unknown[]) {
    // With no URL, pg would dial the host's own PostgreSQL.
    if (!this.databaseUrl) throw new Error('this server runs a private cluster, so the test has no URL for it');
    return sql(this.databaseUrl, text, values);
  }

  private get launch(): typeof launchWarm {
    return this.options.newProcesses ? launch : launchWarm;
  }

  private adopt(child: Launched) {
    this.children.push(child);
    return child;
  }

  /** Starts the CLI, for a command that goes on. */
  launchCli(args: string[], { env, ...options }: Launch = {}) {
    const own = { INGOT_URL: this.url, INGOT_TOKEN: this.token, XDG_STATE_HOME: join(this.directory, 'state') };
    return this.adopt(
      this.launch(this.program, args, {
        cwd: this.directory,
        prefix: this.options.prefix,
        ...options,
        env: { ...own, ...env },
      }),
    );
  }

  cli(args: string[], options?: Launch) {
    return this.launchCli(args, options).exited;
  }

  agentEnv(hardware: string): Promise<Record<string, string>> {
    return this.ok('POST', `/hardware/${hardware}/agent-env`);
  }

  /** The real agent as a process. `disks` are values for --disk. */
  async startAgent(hardware: string, disks: string[] = [], env: Launch['env'] = {}) {
    const args = disks.flatMap((disk) => ['--disk', disk]);
    return this.adopt(
      this.launch(AGENT, args, { cwd: this.directory, env: { ...(await this.agentEnv(hardware)), ...env } }),
    );
  }

  /** Ends its agents and commands, which frees their processes for the next test. */
  async stopClients() {
    await Promise.all(this.children.splice(0).map((child) => child.kill()));
  }

  async stop() {
    await this.stopClients();
    await this.process.kill();
    await rm(this.directory, { recursive: true, force: true });
  }
}
