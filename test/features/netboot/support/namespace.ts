import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { stop } from '../../../../src/apps/lab/network.ts';
import { until } from '../../../../src/apps/lab/until.ts';
import { systemPath } from '../../../../worker-agent/os/command.ts';

/** A network namespace with no name and no way out. It and all that runs in it end with this process. */
export class Namespace {
  private readonly children: ChildProcess[] = [];

  private constructor(private readonly holder: ChildProcess) {}

  static async create() {
    const holder = spawn('unshare', ['--net', 'sh', '-c', 'echo ready; exec cat']);
    const [output] = await Promise.race([once(holder.stdout, 'data'), once(holder.stderr, 'data')]);
    if (String(output) !== 'ready\n') throw new Error(`a network namespace takes root: ${output}`);
    const namespace = new Namespace(holder);
    await namespace.ip('link set lo up');
    // Or a link-local address would be of no use for its first two seconds.
    await namespace.run(['sh', '-c', 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad']);
    return namespace;
  }

  get pid() {
    return this.holder.pid;
  }

  get enter() {
    return ['nsenter', `--net=/proc/${this.pid}/ns/net`, 'setpriv', '--pdeathsig', 'TERM'];
  }

  /** Starts a program inside. `output` is its stdout and stderr so far. */
  start(command: string[], { input = '', env = {} } = {}) {
    const [program, ...args] = [...this.enter, ...command];
    const child = spawn(program as string, args, { env: { PATH: systemPath, LC_ALL: 'C', ...env } });
    this.children.push(child);
    child.stdin.on('error', () => {}).end(input);
    const started = {
      child,
      output: '',
      stop: () => stop(child),
      said: (pattern: RegExp): Promise<RegExpExecArray> =>
        until(`${command[0]} to say ${pattern}`, 60, () => pattern.exec(started.output) ?? undefined, 20).catch(
          (error) => {
            throw new Error(`${error.message}:\n${started.output}`);
          },
        ),
      exited: once(child, 'close').then(([code]): { code: number; output: string } => ({
        code,
        output: started.output,
      })),
    };
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (started.output += text));
    return started;
  }

  /** Its output. Fails if the program does. */
  async run(command: string[], input?: string) {
    const { code, output } = await this.start(command, { input }).exited;
    if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}:\n${output}`);
    return output;
  }

  ip(...commands: string[]) {
    return this.run(['ip', '-batch', '-'], `${commands.join('\n')}\n`);
  }

  /** Applies an nftables rule to what comes in, or goes out. The result takes it away again. */
  async filter(rule: string, hook = 'input') {
    await this.run(
      ['nft', '-f', '-'],
      `table ip test { chain only { type filter hook ${hook} priority 0; ${rule}; }; }`,
    );
    return () => this.run(['nft', 'delete', 'table', 'ip', 'test']);
  }

  async close() {
    await Promise.all([...this.children, this.holder].map(stop));
  }
}
