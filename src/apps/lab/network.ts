import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { type CommandOptions, run, systemPath } from '../../../worker-agent/os/command.ts';
import { IngotError } from '../../contract/schema/errors.ts';

/** Addresses reserved for documentation (RFC 5737, RFC 3849). A host's address is `base` and a number. */
export const subnet = {
  cidr: '192.0.2.0/24',
  prefix: 24,
  bridge: 'lab0',
  base: '192.0.2.',
  serverAddress: '192.0.2.1',
};
export const subnet6 = {
  ...subnet,
  cidr: '2001:db8::/64',
  prefix: 64,
  base: '2001:db8::',
  serverAddress: '2001:db8::1',
};
export type Subnet = typeof subnet;

export function isRunning(child: ChildProcess): boolean {
  return child.pid !== undefined && child.exitCode === null && child.signalCode === null;
}

/** Asks a process to end, and after a while insists. */
export async function stop(child: ChildProcess): Promise<void> {
  if (!isRunning(child)) return;
  const deadline = setTimeout(() => child.kill('SIGKILL'), 20_000);
  child.kill();
  await once(child, 'exit').finally(() => clearTimeout(deadline));
}

/**
 * A network namespace with one bridge and no way out. It has no name and lasts only as long as its processes,
 * each of which ends with this one, so even a crash leaves nothing behind.
 */
export class PrivateNetwork {
  private readonly children = new Set<ChildProcess>();
  private readonly forwarders: Server[] = [];

  private constructor(
    private readonly holder: ChildProcess,
    readonly subnet: Subnet,
  ) {}

  static async create(addresses = subnet): Promise<PrivateNetwork> {
    const holder = spawn('unshare', ['--net', 'sh', '-c', 'echo ready; exec cat'], { detached: true });
    const [output] = await Promise.race([once(holder.stdout, 'data'), once(holder.stderr, 'data')]);
    if (String(output) !== 'ready\n') {
      throw new IngotError('unavailable', `Cannot make the lab's private network, which takes root: ${output}`.trim());
    }
    const network = new PrivateNetwork(holder, addresses);
    await network
      .ip(
        'link set lo up',
        `link add ${subnet.bridge} address 52:54:00:ff:ff:01 type bridge`,
        `address add ${addresses.serverAddress}/${addresses.prefix} dev ${subnet.bridge} ${addresses === subnet ? 'broadcast +' : 'nodad'}`,
        // A live port keeps the bridge's link up while every machine is off.
        `link add carrier0 master ${subnet.bridge} up type veth peer name carrier1`,
        'link set carrier1 arp off up',
        `link set ${subnet.bridge} up`,
      )
      .catch(async (error: unknown) => {
        await network.close();
        throw error;
      });
    return network;
  }

  /** What to put before a command to run it inside. */
  get enter(): [string, ...string[]] {
    return ['nsenter', `--net=/proc/${this.holder.pid}/ns/net`];
  }

  /** Runs a program inside to its end, and returns its output. */
  run(program: string, args: string[], options?: CommandOptions): Promise<string> {
    const [enter, ...flags] = this.enter;
    return run(enter, [...flags, program, ...args], options);
  }

  /** Runs `ip` commands inside. */
  async ip(...commands: string[]): Promise<void> {
    await this.run('ip', ['-batch', '-'], { input: `${commands.join('\n')}\n` });
  }

  /** Starts a program inside. Ctrl-C does not reach it, so that `close` can stop everything in order. */
  spawn(program: string, args: string[], options: SpawnOptions = {}): ChildProcess {
    const [enter, ...flags] = this.enter;
    const child = spawn(enter, [...flags, 'setpriv', '--pdeathsig', 'TERM', program, ...args], {
      ...options,
      detached: true,
      env: { ...(options.env ?? process.env), PATH: systemPath },
    });
    this.children.add(child);
    return child.on('exit', () => this.children.delete(child));
  }

  /** Makes a loopback port inside reachable on the host's loopback, and returns the port there. */
  async forward(port: number): Promise<number> {
    const server = createServer({ pauseOnConnect: true }, (socket) => {
      this.spawn('busybox', ['nc', '127.0.0.1', String(port)], { stdio: [socket, socket, 'ignore'] });
      socket.destroy();
    });
    this.forwarders.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  }

  /** A socket that listens inside, for a server that runs in this process. */
  async listen(host: string, port: number): Promise<Server> {
    const lend =
      'const s = net.createServer().listen(+process.argv[2], process.argv[1], () => process.send(0, s, () => s.close()))';
    const lender = this.spawn(process.execPath, ['-e', lend, host, String(port)], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const [, socket] = await once(lender, 'message');
    await stop(lender);
    this.forwarders.push(socket);
    return socket;
  }

  async close(): Promise<void> {
    for (const server of this.forwarders) server.close();
    for (const child of [...this.children].reverse()) await stop(child);
    await stop(this.holder);
  }
}
