import { spawn } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { Client } from '../../../../src/apps/client/client.ts';
import { until } from '../../../../src/apps/lab/until.ts';
import type { Explanation } from '../../../../src/contract/schema/explain.ts';
import { type Lease, networkSchema } from '../../../../src/contract/schema/network.ts';
import { AGENT } from '../../../support/processes.ts';
import { type ServerOptions, TestServer } from '../../../support/server.ts';
import { Host } from './host.ts';
import { Namespace } from './namespace.ts';

/** Stand-ins for the boot image's files, which the server only checks and sends. */
export const bootFiles = {
  vmlinuz: randomBytes(300_000),
  'initrd.img': randomBytes(8_000_000),
  'undionly.kpxe': randomBytes(70_000),
  'snponly.efi': randomBytes(512 * 300),
  'shim.efi': randomBytes(20_000),
  'grub.efi': randomBytes(30_000),
  // With the mark by which xorriso knows isolinux.
  'isolinux.bin': Buffer.concat([Buffer.alloc(64), Buffer.from('fbc07870', 'hex'), randomBytes(4000)]),
  'shim-latest.efi': randomBytes(20_000),
  'snp.efi': randomBytes(20_000),
};

export async function writeBootImage(dataDir: string, arch = 'x86_64', without?: string) {
  const directory = join(dataDir, 'boot', arch);
  await mkdir(directory, { recursive: true });
  const [kernel, initrd, bios, uefi, shim, grub, isolinux, latestShim, snp] = await Promise.all(
    Object.entries(bootFiles).map(async ([name, content]) => {
      await writeFile(join(directory, name), content);
      return { name, size: content.length, sha256: createHash('sha256').update(content).digest('hex') };
    }),
  );
  const forIso = { isoBios: bios, isoUefi: uefi, isolinux, ldlinux: shim, hybridMbr: isolinux };
  const manifest = {
    arch,
    kernelVersion: '6.1',
    kernel,
    initrds: [initrd],
    loaders: { bios, uefi, shim, latestShim, grub, snp, ...forIso, ...(without && { [without]: undefined }) },
  };
  await writeFile(join(directory, 'manifest.json'), JSON.stringify(manifest));
}

export const addAddress = (address: string, device: string) =>
  `address add ${address} dev ${device} ${address.includes(':') ? 'nodad' : 'broadcast +'}`;

/** The real server in a namespace of its own, with a bridge for each LAN and a namespace for each host on one. */
export class Site {
  server!: TestServer;
  client!: Client;
  private readonly namespaces: Namespace[] = [];
  private readonly servers: TestServer[] = [];
  private readonly forwarders: Server[] = [];
  private cables = 0;
  private hosts = 0;

  private constructor(readonly net: Namespace) {}

  static async start(options: ServerOptions = {}, net?: Namespace) {
    const site = new Site(net ?? (await Namespace.create()));
    site.server = await site.addServer(site.net, options);
    site.client = await site.clientOf(site.server, site.net);
    return site;
  }

  async addServer(net: Namespace, options: ServerOptions = {}) {
    const prefix = [...net.enter, ...(options.prefix ?? [])];
    const server = await TestServer.start({ host: '[::]', ...options, prefix });
    this.servers.push(server);
    await writeBootImage(server.dataDir);
    return server;
  }

  private async clientOf(server: TestServer, net: Namespace) {
    const forwarder = createServer({ pauseOnConnect: true }, (socket) => {
      const [program, ...args] = [...net.enter, 'busybox', 'nc', '127.0.0.1', new URL(server.url).port];
      spawn(program as string, args, { stdio: [socket, socket, 'ignore'] });
      socket.destroy();
    });
    this.forwarders.push(forwarder);
    await once(forwarder.listen(0, '127.0.0.1'), 'listening');
    return new Client(`http://127.0.0.1:${(forwarder.address() as AddressInfo).port}`, server.token);
  }

  /** A bridge in the server's namespace, with the server's address on it if one is given. */
  async addLan(name: string, address?: string) {
    // With a MAC of its own a bridge keeps it as ports come and go.
    const mac = `02:ff:${[...randomBytes(4)].map((byte) => byte.toString(16).padStart(2, '0')).join(':')}`;
    await this.net.ip(
      `link add ${name} address ${mac} up type bridge`,
      ...(address ? [addAddress(address, name)] : []),
    );
  }

  /** Gives a namespace an interface on a LAN. */
  async plug(net: Namespace, lan: string, device: string, mac?: string) {
    const peer = `peer name ${device} ${mac ? `address ${mac}` : ''} netns ${net.pid}`;
    await this.net.ip(`link add cable${++this.cables} master ${lan} up type veth ${peer}`);
    await net.ip(`link set ${device} up`);
  }

  /** The server on lan0, 192.0.2.0/24, as the Network `lan`. */
  static async withLan(mode = 'managed', spec: object = {}, options?: ServerOptions) {
    const site = await Site.start(options);
    await site.addLan('lan0', '192.0.2.1/24');
    await site.serve('lan', { cidr: '192.0.2.0/24', interface: 'lan0', dhcp: { mode }, ...spec });
    return site;
  }

  async addHost(lan = 'lan0', address?: string) {
    const net = await Namespace.create();
    this.namespaces.push(net);
    const number = ++this.hosts;
    const host = new Host(
      net,
      `node-${number}`,
      `52:54:00:00:00:${number.toString(16).padStart(2, '0')}`,
      this.server.directory,
    );
    await this.plug(net, lan, 'eth0', host.mac);
    // The route is for broadcasts to 255.255.255.255.
    if (address) await net.ip(addAddress(address, 'eth0'), 'route add default dev eth0');
    return host;
  }

  apply(...documents: object[]) {
    const text = documents.map((document) => JSON.stringify({ apiVersion: 'ingot/v1', ...document })).join('\n---\n');
    return this.client.apply({ files: [{ name: 'test.yaml', base64: Buffer.from(text).toString('base64') }] });
  }

  network(name: string) {
    return this.client.get(networkSchema, name);
  }

  /** Applies a Network and waits until it is served. A change to one that is served already may lag. */
  async serve(name: string, spec: object) {
    await this.apply({ kind: 'Network', metadata: { name }, spec });
    await until(`${name} to be served`, 60, async () => (await this.network(name)).status.served || undefined, 25);
  }

  register({ name, mac }: { name: string; mac: string }, nic: object = {}, spec: object = {}) {
    return this.apply({ kind: 'Hardware', metadata: { name }, spec: { interfaces: [{ mac, ...nic }], ...spec } });
  }

  /** Gives a machine work, so that it boots the agent. */
  work({ name }: { name: string }, spec: object = {}) {
    return this.apply({
      kind: 'Workflow',
      metadata: { name: `work-${name}` },
      spec: { template: 'hello', hardware: name, ...spec },
    });
  }

  explain(reference: string) {
    return this.client.request<Explanation>('GET', `/hardware/${reference}/explain`);
  }

  /** What the timeline says of a MAC or machine, as lines of `stage outcome: message`. */
  async notes(reference: string) {
    const { timeline } = await this.explain(reference);
    return timeline.map(({ stage, outcome, message }) => `${stage} ${outcome}: ${message}`).join('\n');
  }

  /** The URL of a machine's script, kernel or initrd. */
  bootUrl({ mac }: { mac: string }, file: string, firmware = 'uefi', server = '192.0.2.1') {
    return `http://${server}:${new URL(this.server.bootUrl).port}/netboot/${mac}/x86_64/${firmware}/${file}`;
  }

  /** Starts the agent on a host, with the arguments that its boot script gives the kernel. */
  startAgent(host: Host, script: string) {
    const argument = (name: string) => new RegExp(` ingot\\.${name}=(\\S+)`).exec(script)?.[1];
    const env = {
      INGOT_AGENT_SERVER: argument('server'),
      INGOT_AGENT_TOKEN: argument('token'),
      INGOT_AGENT_CA: argument('ca'),
      INGOT_AGENT_BOOT_URL: new URL(this.bootUrl(host, '')).origin,
    };
    return host.net.start([process.execPath, AGENT], { env });
  }

  async leases(network: string) {
    return (await this.client.request<{ items: Lease[] }>('GET', `/networks/${network}/leases?limit=1000`)).items;
  }

  async close() {
    for (const forwarder of this.forwarders) forwarder.close();
    await Promise.all(this.servers.map((server) => server.stop()));
    await Promise.all([this.net, ...this.namespaces].map((net) => net.close()));
  }
}
