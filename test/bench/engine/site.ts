import { readFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { PrivateCluster } from '../../../src/platform/db/private-cluster.ts';
import { hardware } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { type Simulation, simulateAgent } from '../../support/simulated-agent.ts';

/** A server with the settings of its private PostgreSQL, which is started here so that it outlives a restart. */
export class Site {
  private readonly agents: ReturnType<typeof simulateAgent>[] = [];

  private constructor(
    private readonly directory: string,
    readonly cluster: PrivateCluster,
    readonly server: TestServer,
  ) {}

  static async use(work: (site: Site) => Promise<void>) {
    // /tmp may be held in RAM, where a commit costs nothing.
    const directory = await mkdtemp('/var/tmp/ingot-bench-');
    const cluster = await PrivateCluster.open(directory);
    let site: Site | undefined;
    try {
      site = new Site(directory, cluster, await TestServer.start({ databaseUrl: cluster.url }));
      await work(site);
    } finally {
      await Promise.all(site?.agents.map((agent) => agent.powerOff()) ?? []);
      await site?.server.stop();
      await cluster.stop();
      await rm(directory, { recursive: true, force: true });
    }
  }

  get pids() {
    const postgres = Number.parseInt(readFileSync(join(this.directory, 'postgres/data/postmaster.pid'), 'utf8'), 10);
    return { server: this.server.process.child.pid as number, postgres };
  }

  /** Registers machines, starts an agent for each, and returns their names once all are connected. */
  async addMachines(count: number, simulation: (name: string) => Simulation = () => ({})) {
    const names = Array.from({ length: count }, (_, index) => `node-${this.agents.length + index}`);
    await this.server.apply(names.map((name) => hardware(name)));
    const waiting = [...names];
    const connect = async () => {
      for (let name = waiting.pop(); name; name = waiting.pop()) {
        const [env, options] = [await this.server.agentEnv(name), simulation(name)];
        await new Promise((connected, failed) => {
          const onWelcome = (welcome) => connected(options.onWelcome?.(welcome));
          const agent = simulateAgent(env, { ...options, onWelcome });
          agent.ended.catch(failed);
          this.agents.push(agent);
        });
      }
    };
    await Promise.all(Array.from({ length: 20 }, connect));
    return names;
  }

  createWorkflow(template: string, hardware: string) {
    return this.server.ok('POST', '/workflows', { spec: { template, hardware } });
  }

  async count(state: string): Promise<number> {
    return Number((await this.server.sql('select count(*) from workflows where state = $1', [state]))[0].count);
  }
}
