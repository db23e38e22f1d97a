import { readFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { until } from '../../../src/apps/lab/until.ts';
import { MiB } from '../../../src/contract/protocol/scalars.ts';
import { workflowSchema } from '../../../src/contract/schema/workflow.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { Site } from '../../features/netboot/support/site.ts';
import { template, workflow } from '../../support/records.ts';
import { type Host, type Lan, SERVER_ADDRESS } from './lan.ts';
import { Machine } from './machine.ts';
import { familyCpuSeconds } from './processes.ts';
import { deadlineSeconds, meter, type Outcome, type Trial, writeImage } from './trial.ts';

/** Connected agents that wait for an image, and what a scenario can do with them. */
export interface Fleet {
  trial: Trial;
  machines: Machine[];
  /** Creates their workflows, in one request. */
  release(machines: Machine[]): Promise<void>;
  /** Waits for their workflows, which must succeed. Gives the longest time from a release to its end. */
  installed(machines: Machine[]): Promise<number>;
}

/** Installs a fleet. `survivors` are the machines whose disks must equal the image, by default all. */
export type Scenario = (fleet: Fleet) => Promise<{ seconds: number; survivors?: Machine[]; note?: string }>;

/** The real server on the LAN, with its private PostgreSQL. */
export class Ingot {
  private trials = 0;

  private constructor(
    private readonly lan: Lan,
    private readonly scratch: string,
    private readonly site: Site,
    private readonly verbose: boolean,
  ) {}

  static async start(lan: Lan, scratch: string, verbose: boolean) {
    const options = { databaseUrl: null, dataDir: `${scratch}/data`, newProcesses: true };
    return new Ingot(lan, scratch, await Site.start(options, lan.server.net), verbose);
  }

  private get cpuSeconds() {
    const postgres = Number.parseInt(
      readFileSync(`${this.site.server.dataDir}/postgres/data/postmaster.pid`, 'utf8'),
      10,
    );
    return familyCpuSeconds(this.site.server.process.child.pid) + familyCpuSeconds(postgres);
  }

  private async cli(...args: string[]) {
    const { code, stdout, stderr } = await this.site.server.cli(args);
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }

  private async powerOn(machine: Machine, trial: Trial) {
    await this.site.register({ name: machine.name, mac: machine.host.mac });
    const env = await this.site.client.request<Record<string, string>>('POST', `/hardware/${machine.name}/agent-env`);
    // The server names itself by the address at which it was asked.
    for (const name of ['INGOT_AGENT_SERVER', 'INGOT_AGENT_BOOT_URL'])
      env[name] = env[name].replace('127.0.0.1', SERVER_ADDRESS);
    await machine.powerOn(env, trial);
  }

  /** Asks about one workflow at a time, so that watching costs the server the same for a fleet of any size. */
  private async finishedAt({ name, agent }: Machine, trial: Trial) {
    const ended = async () => {
      if (agent.child.exitCode !== null) throw new Error(`The agent of ${name} ended:\n${agent.printed.stderr}`);
      const { status } = await this.site.client.get(workflowSchema, name);
      return status.finishedAt ? status : undefined;
    };
    const { state, message, finishedAt } = await until(`the install of ${name}`, deadlineSeconds(trial), ended, 250);
    if (state !== 'success') throw new Error(`${message}\n${await this.cli('workflow', 'logs', name)}`);
    return Date.parse(finishedAt);
  }

  private fleet(name: string, trial: Trial, machines: Machine[], times: Map<Machine, number>): Fleet {
    const releasedAt = new Map<Machine, number>();
    return {
      trial,
      machines,
      release: async (some) => {
        for (const machine of some) releasedAt.set(machine, Date.now());
        await this.site.apply(...some.map((each) => workflow(each.name, { template: name, hardware: each.name })));
      },
      installed: async (some) => {
        for (const each of some) times.set(each, ((await this.finishedAt(each, trial)) - releasedAt.get(each)) / 1000);
        return Math.max(...some.map((each) => times.get(each)));
      },
    };
  }

  private async describe(times: Map<Machine, number>) {
    const mib = (bytes: number) => `${(bytes / MiB).toFixed(1)} MiB`;
    for (const [{ name, host }, seconds] of times) {
      const { sent, received } = host.counters();
      console.log(`  ${name}: ${seconds.toFixed(1)} s, sent ${mib(sent)}, received ${mib(received)}`);
    }
    const [[slowest]] = [...times].toSorted((a, b) => b[1] - a[1]);
    console.log(`  The log of ${slowest.name}, the slowest:\n${await this.cli('workflow', 'logs', slowest.name)}`);
  }

  private async installOn(hosts: Host[], directory: string, trial: Trial, scenario: Scenario): Promise<Outcome> {
    const [name, image] = [`trial-${++this.trials}`, `${directory}/image`];
    await writeImage(image, trial);
    await this.cli('image', 'add', name, image);
    await this.site.apply(template(name, [{ name: 'write', uses: 'write-image', with: { image: name } }]));
    const machines = hosts.map((host, index) => new Machine(`${name}-node-${index}`, host, `${directory}/${index}`));
    let sampler: NodeJS.Timeout;
    try {
      await Promise.all(machines.map((machine) => this.powerOn(machine, trial)));
      await Promise.all(hosts.map((host) => host.startTally()));
      sampler = setInterval(() => {
        for (const machine of machines) machine.sampleMemory();
      }, 250);
      const [times, cpuBefore, read] = [new Map<Machine, number>(), this.cpuSeconds, meter(this.lan.server, trial)];
      const { seconds, survivors = machines, note } = await scenario(this.fleet(name, trial, machines, times));
      const figures = { ...read(survivors.map(({ host }) => host)), serverCpuSeconds: this.cpuSeconds - cpuBefore };
      const leastFromServer = Math.min(...(await Promise.all(hosts.map((host) => host.tally('fromServer')))));
      if (this.verbose) await this.describe(times);
      for (const { disk } of survivors) await run('cmp', [image, disk]);
      const most = (key: keyof Machine['peak']) => Math.max(...machines.map(({ peak }) => peak[key]));
      const memory = { resident: most('resident'), own: most('own'), tmpfs: most('tmpfs') };
      return { seconds, ...figures, equalDisks: survivors.length, memory, leastFromServer, note };
    } finally {
      clearInterval(sampler);
      await Promise.all(machines.map((machine) => machine.powerOff()));
    }
  }

  async install(trial: Trial, scenario: Scenario) {
    const directory = await mkdtemp(`${this.scratch}/trial-`);
    const use = (hosts: Host[]) => this.installOn(hosts, directory, trial, scenario);
    return this.lan.withHosts(trial.machines, trial.mbit, use).finally(() => rm(directory, { recursive: true }));
  }

  stop() {
    return this.site.close();
  }
}
