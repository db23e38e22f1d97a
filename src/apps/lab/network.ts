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

/** Sends SIGTERM, and SIGKILL if the process still runs 20 s later. */
export async function stop(child: ChildProcess): Promise<void> {
  if (!isRunning(child)) return;
  const deadline = setTimeout(() => child.kill('SIGKILL'), 20_000);
  child.kill();
  await once(child, 'exit').finally(() => clearTimeout(deadline));
}

/**
 * A network namespace with one bridge and no route out. It has no name, so it exists only while its processes run.
 * They all end when this process does, so even a crash leaves nothing behind.
 */
export class PrivateNetwork {
  private readonly children = new Set<ChildProcess>();
  private readonly servers: Server[] = [];

  private constructor(
    private readonly holder: ChildProcess,
    readonly subnet: Subnet,
  ) {}

  static async create(addresses = subnet): Promise<PrivateNetwork> {
    const holder = spawn('unshare', ['--net', 'sh', '-c', 'echo ready; exec cat'], { detached: true });
    const [output] = await Promise.race([once(holder.stdout, 'data'), once(holder.stderr, 'data')]);
    if (String(output) !== 'ready\n') {
      throw new IngotError('unavailable', `Cannot make the lab's private network, which needs root: ${output}`.trim());
    }
    const network = new PrivateNetwork(holder, addresses);
    await network
      .ip(
        'link set lo up',
        `link add ${subnet.bridge} address 52:54:00:ff:ff:01 type bridge`,
        `address add ${addresses.serverAddress}/${addresses.prefix} dev ${subnet.bridge} ${addresses === subnet ? 'broadcast +' : 'nodad'}`,
        // A connected port keeps the bridge's link up while every machine is off.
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

  /** The prefix that makes a command run in this network. */
  get enter(): [string, ...string[]] {
    return ['nsenter', `--net=/proc/${this.holder.pid}/ns/net`];
  }

  /** Runs a program in this network, and returns its output. */
  run(program: string, args: string[], options?: CommandOptions): Promise<string> {
    const [enter, ...flags] = this.enter;
    return run(enter, [...flags, program, ...args], options);
  }

  /** Runs `ip` commands in this network. */
  async ip(...commands: string[]): Promise<void> {
    await this.run('ip', ['-batch', '-'], { input: `${commands.join('\n')}\n` });
  }

  /** Starts a program in this network. Ctrl-C does not reach it, so that `close` can stop everything in order. */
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

  /** Forwards a free port on the host's loopback to a loopback port in this network, and returns the host's port. */
  async forward(port: number): Promise<number> {
    const server = createServer({ pauseOnConnect: true }, (socket) => {
      this.spawn('busybox', ['nc', '127.0.0.1', String(port)], { stdio: [socket, socket, 'ignore'] });
      socket.destroy();
    });
    this.servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  }

  /** A socket that listens in this network, for a server in this process. A child process opens it and passes it on. */
  async listen(host: string, port: number): Promise<Server> {
    const script =
      'const s = net.createServer().listen(+process.argv[2], process.argv[1], () => process.send(0, s, () => s.close()))';
    const child = this.spawn(process.execPath, ['-e', script, host, String(port)], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const [, socket] = await once(child, 'message');
    await stop(child);
    this.servers.push(socket);
    return socket;
  }

  async close(): Promise<void> {
    for (const server of this.servers) server.close();
    for (const child of [...this.children].reverse()) await stop(child);
    await stop(this.holder);
  }
}
