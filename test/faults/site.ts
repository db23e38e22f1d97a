import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PrivateCluster } from '../../src/platform/db/private-cluster.ts';
import { TestServer } from '../support/server.ts';

/** Two replicas on a PostgreSQL of their own, and the ways to break them. Each way ends with the repair. */
export class Site {
  private constructor(
    private readonly directory: string,
    private readonly cluster: PrivateCluster,
    readonly servers: TestServer[],
  ) {}

  static async start() {
    const directory = await mkdtemp(join(tmpdir(), 'ingot-faults-'));
    const cluster = await PrivateCluster.open(directory);
    const start = () => TestServer.start({ databaseUrl: cluster.url, args: ['--agent-silence', '30s'] });
    return new Site(directory, cluster, await Promise.all([start(), start()]));
  }

  async killServer(server: TestServer, downMs: number) {
    await server.process.kill('SIGKILL');
    await sleep(downMs);
    // A server does not start while its database is down, and its supervisor tries again.
    for (let tries = 1; ; tries++) {
      try {
        return await server.restart();
      } catch (error) {
        if (tries === 50) throw error;
      }
    }
  }

  async freezeServer({ process }: TestServer, downMs: number) {
    process.child.kill('SIGSTOP');
    await sleep(downMs);
    process.child.kill('SIGCONT');
  }

  async restartDatabase(downMs: number) {
    await this.cluster.stop();
    await sleep(downMs);
    await this.cluster.start();
  }

  /** PostgreSQL's immediate shutdown: what is not in the write-ahead log is lost, and the next start recovers. */
  async crashDatabase(downMs: number) {
    const pid = await readFile(join(this.directory, 'postgres/data/postmaster.pid'), 'utf8');
    process.kill(Number.parseInt(pid, 10), 'SIGQUIT');
    while (await this.cluster.hasPostmaster()) await sleep(20);
    await this.restartDatabase(downMs);
  }

  async stop() {
    await Promise.all(this.servers.map((server) => server.stop()));
    await this.cluster.stop();
    await rm(this.directory, { recursive: true, force: true });
  }
}
