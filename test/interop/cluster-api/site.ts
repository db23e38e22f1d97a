import { actionDefinitions } from '../../../src/contract/protocol/actions/index.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { Fleet, type Machine } from '../../features/projects/fleet.ts';
import { newProject } from '../../features/projects/support.ts';
import { INGOT, type Launched, launch } from '../../support/processes.ts';
import { template } from '../../support/records.ts';
import type { TestServer } from '../../support/server.ts';

export const GiB = 2 ** 30;

/** As the stock `linux-user-data`, up to the restart. */
export const NODE_TEMPLATE = template('node', [{ name: 'seed', uses: 'cloud-init' }], {
  parameters: { userData: { required: true, secret: true }, image: {} },
  cloudInit: { userData: '{{params.userData}}' },
});

/** A real server, and machines with BMCs that netboot into the agent's real loop. Their disks are simulated. */
export class Site {
  private readonly fleet = new Fleet();
  private readonly providers: Launched[] = [];
  readonly machines = new Map<string, Machine>();
  /** By machine, the first-boot files of each install. */
  readonly seeds = new Map<string, Record<string, string>[]>();
  /** By machine, the message with which its installs fail. */
  readonly broken = new Map<string, string>();
  /** With the token of the project `k8s`. */
  project!: TestServer;

  get server() {
    return this.fleet.server;
  }

  async start(project: object = {}) {
    await this.fleet.start();
    await this.server.apply([NODE_TEMPLATE]);
    this.project = await newProject(this.server, 'k8s', project);
  }

  /** Machines `POOL-0` and so on, labelled `pool: POOL`, one for each set of labels. */
  async add(pool: string, labels: object[]) {
    for (const [index, more] of labels.entries()) {
      const name = `${pool}-${index}`;
      const machine = await this.fleet.add(name, { hasBmc: true, labels: { pool, ...more } });
      const run = async (_, { machine: { seed } }) => {
        if (this.broken.has(name)) throw new Error(this.broken.get(name));
        if (seed) this.seeds.set(name, [...(this.seeds.get(name) ?? []), seed]);
        return undefined;
      };
      const uses = ['write-image', 'cloud-init', 'ignition', 'talos', 'boot-entry', 'reboot'];
      machine.moreActions = uses.map((each) => implement(actionDefinitions.get(each), run));
      this.machines.set(name, machine);
    }
  }

  /** They are accepted unwiped. A claim switches them on, and Ingot then asks before it restarts one that may hold a system. */
  async wipe(pool: string) {
    for (const machine of [...this.machines.values()].filter(({ name }) => name.startsWith(`${pool}-`))) {
      await machine.verb('wipe');
      await machine.reaches('available');
    }
  }

  /** `ingot cluster-api run`, with its waits a fifth as long. */
  startProvider(kubeconfig: string, { url = this.server.url, token = this.project.token, args = [] } = {}) {
    const env = { INGOT_URL: url, INGOT_TOKEN: token, INGOT_TEST_TIME_SCALE: '0.2' };
    this.providers.push(launch(INGOT, ['cluster-api', 'run', '--kubeconfig', kubeconfig, ...args], { env }));
    return this.providers.at(-1);
  }

  /** For a provider that has ended, and whose complaints its test has caused. */
  forget = (provider: Launched) => void this.providers.splice(this.providers.indexOf(provider), 1);

  /** What the providers have logged that shows a lack of rights or a bug. */
  get complaints() {
    const lines = this.providers.flatMap(({ printed }) => printed.stderr.split('\n'));
    return lines.filter((line) => /forbidden|is invalid|undefined|not a function|^[^{]/.test(line));
  }

  async claims(cluster?: string) {
    const query = cluster ? `&selector=cluster-api/cluster=${cluster}` : '';
    return (await this.project.ok('GET', `/claims?limit=1000${query}`)).items;
  }

  async phases(pool: string) {
    const { items } = await this.server.ok('GET', `/hardware?limit=1000&selector=pool=${pool}`);
    return items.map(({ status }) => status.phase);
  }

  wipesOf = (name: string) => this.machines.get(name).ran.filter((each) => each.startsWith('wipe')).length;

  async stop() {
    await Promise.all(this.providers.map((each) => each.kill('SIGKILL')));
    await this.fleet.stop();
  }
}
