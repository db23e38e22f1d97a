import { readdirSync, statfsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { AGENT, type Launched, launch } from '../../support/processes.ts';
import type { Host } from './lan.ts';
import { childrenOf, family, proc, unlessGone } from './processes.ts';
import type { Trial } from './trial.ts';

/** The real agent on a host of its own, with a disk file and a small tmpfs. */
export class Machine {
  readonly peak = { resident: 0, own: 0, tmpfs: 0 };
  readonly disk: string;
  agent?: Launched;
  private pid = 0;

  constructor(
    readonly name: string,
    readonly host: Host,
    private readonly directory: string,
  ) {
    this.disk = `${directory}/disk`;
  }

  /** Returns once the agent is connected. */
  async powerOn(env: Record<string, string>, { imageMiB, tmpfsMiB }: Trial) {
    const TMPDIR = `${this.directory}/tmp`;
    await mkdir(TMPDIR, { recursive: true });
    await run('truncate', ['-s', String(imageMiB * MiB), this.disk]);
    // With process ids of its own, all that the agent has started ends with `unshare`. The shell stays as its init.
    const alone = ['setpriv', '--pdeathsig', 'KILL', 'unshare', '--pid', '--kill-child', '--mount-proc'];
    const init = `mount -t sysfs sysfs /sys && mount -t tmpfs -o size=${tmpfsMiB}m tmpfs "$TMPDIR" && "$@"; exit`;
    this.agent = launch(AGENT, ['--disk', `/dev/sda=${this.disk}`], {
      prefix: [...this.host.net.enter, ...alone, 'sh', '-c', init, 'init'],
      env: { ...env, TMPDIR },
    });
    await this.agent.said(/connected/);
    [this.pid] = childrenOf(childrenOf(this.agent.child.pid)[0]);
  }

  private get tmpfs() {
    return `/proc/${this.pid}/root${this.directory}/tmp`;
  }

  /** The files in which the agent keeps parts of the image for others. */
  parts() {
    const names = unlessGone(() => readdirSync(this.tmpfs, { recursive: true, encoding: 'utf8' }), []);
    return names.filter((name) => name.endsWith('.part')).map((name) => `${this.tmpfs}/${name}`);
  }

  /** `own` leaves out the programs' files, which the boot image holds in RAM whether they run or not. */
  sampleMemory() {
    // Between fork and exec a child shows the agent's pages.
    const started = family(this.pid).filter((pid) => proc(pid, 'cmdline') !== proc(this.pid, 'cmdline'));
    const statuses = [this.pid, ...started].map((pid) => proc(pid, 'status'));
    const total = (field: RegExp) => statuses.reduce((sum, text) => sum + 1024 * Number(field.exec(text)?.[1] ?? 0), 0);
    const { blocks, bfree, bsize } = unlessGone(() => statfsSync(this.tmpfs), { blocks: 0, bfree: 0, bsize: 0 });
    const tmpfs = (blocks - bfree) * bsize;
    const own = total(/RssAnon:\s+(\d+)/) + tmpfs;
    const now = { tmpfs, own, resident: own + total(/RssFile:\s+(\d+)/) };
    for (const key of Object.keys(now)) this.peak[key] = Math.max(this.peak[key], now[key]);
  }

  async powerOff() {
    await this.agent?.kill('SIGKILL');
  }
}
