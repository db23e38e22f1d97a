import { bmcUser } from '../../../src/contract/protocol/actions/bmc-user.ts';
import { kexec } from '../../../src/contract/protocol/actions/kexec.ts';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { powerOff } from '../../../src/contract/protocol/actions/power-off.ts';
import { reboot } from '../../../src/contract/protocol/actions/reboot.ts';
import { run } from '../../../src/contract/protocol/actions/run.ts';
import { wipe } from '../../../src/contract/protocol/actions/wipe.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import type { TestServer } from '../../support/server.ts';
import { type Simulation, simulateAgent } from '../../support/simulated-agent.ts';
import { Box, login, redfish } from '../bmc/support.ts';
import { hardware } from './support.ts';

/** Pauses of 100 ms between tries. */
export const QUICK = ['--bmc-timeout', '3s'];

/** A machine whose disk is first in its boot order: it runs the agent's real loop only when told to netboot. */
export class Node extends Box {
  env!: Record<string, string>;
  /** Gives the credential that a netboot would, once a release has ended the last one. */
  renew?: () => Promise<Record<string, string>>;
  bmc!: Awaited<ReturnType<typeof redfish>>;
  /** The actions that it has run, each with the number of the boot. */
  readonly ran: string[] = [];
  /** The passwords that `bmc-user` has set, by user. */
  readonly accounts: Record<string, string> = {};
  netboots = true;
  wipeError = '';
  onWipe = () => {};
  onAccount?: (login: { username: string; password: string }) => Promise<unknown>;
  wrap?: Simulation['wrap'];
  onKexec = () => {};
  private agent?: ReturnType<typeof simulateAgent>;

  constructor(readonly name: string) {
    super();
  }

  get commands() {
    return this.bmc.chassis.commands;
  }

  override start(device: string | undefined) {
    super.start(device);
    if ((device === 'network' || (device === 'cd' && this.bmc.chassis.disc)) && this.netboots) this.startAgent();
  }

  startAgent() {
    this.isOn = true;
    const boot = this.boots.length;
    const note = (name: string) => void this.ran.push(`${name} ${boot}`);
    const restart = () => {
      this.powerOff();
      this.start(this.bmc.chassis.once);
      this.bmc.chassis.once = undefined;
    };
    const actions = [
      implement(noop, async () => note('noop')),
      implement(run, async () => note('run')),
      implement(wipe, async ({ method }, context) => {
        note('wipe');
        this.onWipe();
        context.erased({
          device: '/dev/sda',
          serial: `${this.name}-disk`,
          wwn: '',
          method: method === 'quick' ? method : 'zero',
          error: this.wipeError,
        });
        if (this.wipeError) throw new Error(this.wipeError);
        return undefined;
      }),
      implement(bmcUser, async ({ username, password }) => {
        this.accounts[username] = password;
        await this.onAccount?.({ username, password });
        return undefined;
      }),
      implement(reboot, async () => ({ leave: async () => restart() })),
      implement(kexec, async () => ({ leave: async () => this.onKexec() })),
      implement(powerOff, async () => ({ leave: async () => this.powerOff() })),
    ];
    const connect = () => {
      const agent = simulateAgent(this.env, { actions, wrap: this.wrap });
      this.agent = agent;
      agent.ended.catch(async (error: Error) => {
        // The boot image restarts its machine for a new credential.
        if (!error.message.includes('was released')) return;
        this.env = (await this.renew?.().catch(() => undefined)) ?? this.env;
        if (this.agent === agent) connect();
      });
    };
    connect();
  }

  override powerOff() {
    super.powerOff();
    this.agent?.powerOff().catch(() => {});
    this.agent = undefined;
  }

  close() {
    this.powerOff();
    this.bmc.close();
  }
}

export async function addNode(server: TestServer, name: string, spec: object = {}, status?: object) {
  const node = new Node(name);
  node.bmc = await redfish(node);
  await server.apply([hardware(name, { bmc: { address: node.bmc.address, ...login }, ...spec }, {}, status)]);
  node.renew = () => server.agentEnv(name);
  node.env = await node.renew();
  return node;
}
