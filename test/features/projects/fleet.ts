import { get } from 'node:http';
import { expect, vi } from 'vitest';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { wipe } from '../../../src/contract/protocol/actions/wipe.ts';
import { Inventory } from '../../../src/contract/protocol/wire.ts';
import { type Action, implement } from '../../../worker-agent/src/actions/action.ts';
import { hardware, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { type Simulation, simulateAgent } from '../../support/simulated-agent.ts';
import { Box, login, redfish } from '../bmc/support.ts';
import { record } from '../jobs/support.ts';
import { disk } from '../lifecycle/support.ts';
import { writeBootImage } from '../netboot/support/site.ts';

/** A request to the test's own server, from one of the loopback addresses that its machines have. */
export function ask(server: TestServer, from: string, path: string) {
  return new Promise<{ status: number; text: string }>((resolve, reject) => {
    get(server.bootUrl + path, { localAddress: from, agent: false }, async (response) => {
      resolve({ status: response.statusCode, text: (await response.toArray()).join('') });
    }).on('error', reject);
  });
}

export const scriptPath = (mac: string) => `/netboot/${mac.replaceAll(':', '-')}/x86_64/uefi/boot.ipxe`;

/** A machine that gets its agent's credential as firmware does: from its boot script. */
export class Machine extends Box {
  mac: string;
  bmc?: Awaited<ReturnType<typeof redfish>>;
  /** Each action that it has run, with the name of the agent that ran it. */
  readonly ran: string[] = [];
  netboots = true;
  wipeMethod = 'zero';
  moreActions: Action[] = [];
  private agents: ReturnType<typeof simulateAgent>[] = [];

  constructor(
    private readonly server: TestServer,
    private readonly env: Record<string, string>,
    readonly name: string,
    readonly address: string,
  ) {
    super();
  }

  get path() {
    return `/hardware/${this.name}`;
  }

  status = async () => (await this.server.ok('GET', this.path)).status;
  reaches = (phase: string) => expect.poll(async () => (await this.status()).phase).toBe(phase);
  verb = (verb: string, body = {}) => this.server.api('POST', `${this.path}/${verb}`, { confirm: true, ...body });

  async credential() {
    const { text } = await ask(this.server, this.address, scriptPath(this.mac));
    return /ingot\.token=(\S+)/.exec(text)[1];
  }

  /** Runs an agent, and gives the reason for which it ends. */
  run(label: string, token: string, simulation: Simulation = {}) {
    const actions = [
      implement(noop, async () => void this.ran.push(`noop in ${label}`)),
      implement(wipe, async (_, context) => {
        this.ran.push(`wipe in ${label}`);
        context.erased({ device: '/dev/sda', serial: this.name, wwn: '', method: this.wipeMethod, error: '' });
        return undefined;
      }),
      ...this.moreActions,
    ];
    const inventory = Inventory.fromPartial({ disks: [disk('/dev/sda', this.name)] });
    const agent = simulateAgent({ ...this.env, INGOT_AGENT_TOKEN: token }, { actions, inventory, ...simulation });
    this.agents.push(agent);
    return agent.ended.then(
      () => 'switched off',
      (error: Error) => error.message,
    );
  }

  /** An agent with a credential from `agent-env`. */
  async runProcess(label: string, simulation?: Simulation) {
    return { ended: this.run(label, (await this.server.agentEnv(this.name)).INGOT_AGENT_TOKEN, simulation) };
  }

  override start(device: string | undefined) {
    super.start(device);
    const boot = this.boots.length;
    const runIfStillOn = (token: string) => this.isOn && this.boots.length === boot && this.run(`boot ${boot}`, token);
    if (device === 'network' && this.netboots) this.credential().then(runIfStillOn, String);
  }

  override powerOff() {
    super.powerOff();
    for (const agent of this.agents.splice(0)) agent.powerOff().catch(() => {});
  }
}

/** A server that netboots machines on loopback, with the template `step`. */
export class Fleet {
  server: TestServer;
  private env: Record<string, string>;
  private readonly machines: Machine[] = [];

  async start() {
    const server = await TestServer.start({ args: ['--bmc-timeout', '3s'], fastSweeps: true });
    this.server = server;
    await writeBootImage(server.dataDir);
    const network = {
      cidr: '127.0.0.0/8',
      interface: 'absent0',
      dhcp: { mode: 'external' },
      discovery: { enabled: true },
    };
    await server.apply([
      record('Network', 'loopback', network),
      template('step', [{ name: 'step', uses: 'noop' }]),
      hardware('spare'),
    ]);
    this.env = await server.agentEnv('spare');
    const isServed = async () => (await ask(server, '127.0.9.250', scriptPath('02:00:00:00:00:01'))).status === 200;
    await vi.waitUntil(isServed, { timeout: 60_000 });
  }

  /** An available machine, with its name as the label `name`. */
  async add(name: string, { hasBmc = false, spec = {}, labels = {} } = {}) {
    const machine = new Machine(this.server, this.env, name, `127.0.9.${this.machines.length + 1}`);
    this.machines.push(machine);
    if (hasBmc) machine.bmc = await redfish(machine);
    const given = hardware(
      name,
      { bmc: machine.bmc && { address: machine.bmc.address, ...login }, ...spec },
      { name, ...labels },
    );
    machine.mac = Object.assign(given.spec.interfaces[0], { address: `${machine.address}/8` }).mac;
    await this.server.apply([given]);
    await this.server.ok('POST', `${machine.path}/accept`, { wipe: false });
    return machine;
  }

  async stop() {
    for (const machine of this.machines) {
      machine.powerOff();
      machine.bmc?.close();
    }
    await this.server?.stop();
  }
}

/** A claim of exactly this machine, with the machine's name. */
export async function claim(caller: TestServer, { name }: Machine, spec: object = {}) {
  await caller.apply([record('Claim', name, { selector: { name }, ...spec })]);
}

export const release = (caller: TestServer, { name }: Machine) => caller.ok('DELETE', `/claims/${name}?confirm=true`);
