import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { powerOff } from '../../src/contract/protocol/actions/power-off.ts';
import { reboot } from '../../src/contract/protocol/actions/reboot.ts';
import { implement } from '../../worker-agent/src/actions/action.ts';
import { actions } from '../../worker-agent/src/actions/index.ts';
import { mappedDisks } from '../../worker-agent/src/disk/mapped-disks.ts';
import { login, redfish } from '../features/bmc/support.ts';
import { inventory } from '../features/lifecycle/support.ts';
import { writeBootImage } from '../features/netboot/support/site.ts';
import { serveFiles } from '../support/image-server.ts';
import { hardware, macFor, template } from '../support/records.ts';
import { type ServerOptions, TestServer } from '../support/server.ts';
import { simulateAgent } from '../support/simulated-agent.ts';
import { diskFile, makeExt4, tree } from '../worker-agent/disk/fixtures.ts';
import { terminal } from './cli.ts';

/** A small disk image with a root file system that holds this text. */
export function systemImage(release: string) {
  const image = diskFile(4, 'label: gpt\nstart=1M, size=2M');
  makeExt4(image, 1, tree({ 'etc/os-release': `ID=${release}\n` }));
  return readFileSync(image);
}

/**
 * A server with a Redfish BMC and the network first in its boot order. It asks for its boot script, and then runs the
 * agent's real loop and actions on its disk files, or else counts as running the system on its disk.
 */
export class Machine {
  bmc!: Awaited<ReturnType<typeof redfish>>;
  isOn = false;
  /** What each start has led to. */
  readonly boots: ('agent' | 'disk')[] = [];
  /** Its firmware waits for this before it netboots. */
  selfTest?: Promise<unknown>;
  /** The files that stand for its disks, by serial. */
  readonly disks: Record<string, string>;
  private agent?: ReturnType<typeof simulateAgent>;
  private starts = 0;

  constructor(
    private readonly server: TestServer,
    readonly name: string,
    public mac: string,
  ) {
    this.disks = { [`${name}-a`]: diskFile(16), [`${name}-b`]: diskFile(4) };
  }

  get systemDisk() {
    return this.disks[`${this.name}-a`];
  }

  holds = (release: string) => readFileSync(this.systemDisk).includes(`ID=${release}\n`);

  /** With no answer it is empty, and firmware goes on to the disk. */
  script(mac = this.mac) {
    return fetch(`${this.server.bootUrl}/netboot/${mac}/x86_64/uefi/boot.ipxe`)
      .then((response) => response.text())
      .catch(() => '');
  }

  async start() {
    this.isOn = true;
    const start = ++this.starts;
    await this.selfTest;
    const script = await this.script();
    if (start !== this.starts) return;
    const settings = Object.fromEntries([...script.matchAll(/ ingot\.(\w+)=(\S+)/g)].map((match) => match.slice(1)));
    this.boots.push(settings.token ? 'agent' : 'disk');
    await (settings.token ? this.startAgent(settings, start) : this.reportFirstBoot());
  }

  private async startAgent({ server, token, ca, boot_url: bootUrl }: Record<string, string>, start: number) {
    const credential = `${token}~${randomUUID()}`;
    const disks = mappedDisks(
      Object.entries(this.disks).map(([serial, file]) => `/dev/sd${serial.at(-1)}=${file},serial=${serial}`),
    );
    const found = inventory({ cpuCores: 2, disks: await disks.list() });
    if (start !== this.starts) return;
    const leaving = [
      implement(reboot, async () => ({ leave: async () => void this.restart() })),
      implement(powerOff, async () => ({ leave: async () => this.powerOff() })),
    ];
    const host = { inBootImage: false, disks, server: { bootUrl, token: credential, ca } };
    this.agent = simulateAgent(
      { INGOT_AGENT_SERVER: server, INGOT_AGENT_TOKEN: credential, INGOT_AGENT_CA: ca },
      { host, inventory: found, actions: [...actions.values(), ...leaving] },
    );
    this.agent.ended.catch(() => {});
  }

  /** As the reporter in its cloud-init seed does. A token that has been used changes nothing. */
  private async reportFirstBoot() {
    const [, seeded] = /b64decode\("([^"]+)"\)/.exec(readFileSync(this.systemDisk, 'latin1')) ?? [];
    if (!seeded) return;
    const { urls, token } = JSON.parse(atob(seeded));
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    await fetch(urls[0], { method: 'POST', headers, body: '{"errors": []}' }).catch(() => {});
  }

  restart() {
    this.powerOff();
    return this.start();
  }

  powerOff() {
    this.isOn = false;
    this.starts++;
    this.agent?.powerOff().catch(() => {});
  }

  shutDown() {
    this.powerOff();
    return undefined;
  }
}

/** A server and the machines `node-001` and so on, labelled `rack=r1`, for one test. */
export async function startRack(count: number, options: ServerOptions = {}) {
  const server = await TestServer.start({ args: ['--bmc-timeout', '3s'], ...options });
  const machines = Array.from(
    { length: count },
    (_, index) => new Machine(server, `node-${String(index + 1).padStart(3, '0')}`, macFor(index + 1)),
  );
  // An agent that shares an image listens for its process's exit, and here all agents have the same process.
  process.setMaxListeners(process.getMaxListeners() + count);
  onTestFinished(async () => {
    process.setMaxListeners(process.getMaxListeners() - count);
    for (const machine of machines) {
      machine.powerOff();
      machine.bmc?.close();
    }
    await server.stop();
  });
  await writeBootImage(server.dataDir);
  for (const machine of machines) machine.bmc = await redfish(machine);
  await server.apply([
    // Scripts go only to clients on a Network. Its interface does not exist, so no DHCP or TFTP is served.
    {
      kind: 'Network',
      metadata: { name: 'here' },
      spec: { cidr: '127.0.0.0/8', interface: 'absent0', dhcp: { mode: 'external' } },
    },
    // Quicker than `linux`, where the first boot is not the point.
    template(
      'image',
      [
        { name: 'write', uses: 'write-image', with: { image: '{{params.image}}' } },
        { name: 'restart', uses: 'reboot' },
      ],
      { parameters: { image: { required: true } } },
    ),
    ...machines.map(({ name, mac, bmc }, index) =>
      hardware(
        name,
        {
          interfaces: [{ mac, address: `192.0.2.${index + 11}/24` }],
          disks: [{ serial: `${name}-a` }],
          bmc: { address: bmc.address, ...login },
        },
        { rack: 'r1' },
      ),
    ),
  ]);

  await expect.poll(() => machines[0].script()).toMatch(/^#!ipxe/);

  const { run: ingot, ...more } = terminal(server);
  return {
    server,
    machines,
    ingot,
    ...more,
    /** Puts a system on every machine, and waits until each runs it. */
    async install(release: string) {
      const { url } = await serveFiles({ '/os.raw': systemImage(release) });
      await ingot(
        `rollout create ${release} -l rack=r1 -t image -p image=${url}/os.raw --max-parallel 20 --yes --wait`,
      );
      await expect.poll(() => machines.every(({ boots }) => boots.at(-1) === 'disk')).toBe(true);
    },
  };
}
