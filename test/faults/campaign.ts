import { setTimeout as sleep } from 'node:timers/promises';
import { isFinished, workflowSchema } from '../../src/contract/schema/workflow.ts';
import { type Random, seeded } from '../support/random.ts';
import { hardware } from '../support/records.ts';
import { Ledger, ledgerTemplate } from './ledger.ts';
import { Machine } from './machine.ts';
import { Site } from './site.ts';

export interface Settings {
  seed: number;
  machines: number;
  workflows: number;
  faults: number;
}

/** After this long a workflow counts as stuck, and the audit names it. */
const STUCK_MS = 180_000;

class Campaign {
  readonly ledger = new Ledger();
  readonly weather = { drop: 0, double: 0, dropped: 0, doubled: 0 };
  readonly injected: Record<string, number> = {};
  private readonly schedule: Random;
  private readonly random: Random;
  private machines: Machine[] = [];
  /** What is broken now, and its repair. Faults overlap, but one thing has one fault at a time. */
  private readonly repairs = new Map<unknown, Promise<unknown>>();
  private begun = 0;
  private faults = 0;

  constructor(
    private readonly site: Site,
    private readonly settings: Settings,
  ) {
    this.schedule = seeded(settings.seed);
    this.random = seeded(`${settings.seed} clients`);
  }

  /** As a careful script would: the same request to any replica, until one of them answers. */
  private async insist(method: string, path: string, body?: object, headers?: Record<string, string>) {
    for (const giveUp = Date.now() + STUCK_MS; Date.now() < giveUp; await sleep(100)) {
      const response = await this.random
        .pick(this.site.servers)
        .api(method, path, body, headers)
        .catch(() => undefined);
      if (response && response.status !== 503) return response;
    }
    throw new Error(`no server answered ${method} ${path}`);
  }

  private async work(machine: Machine) {
    const { workflows, faults } = this.settings;
    while (this.begun < workflows) {
      const number = this.begun++;
      // Workflows and faults keep pace with each other.
      while (this.faults < Math.floor(((number - this.machines.length) * faults) / workflows)) await sleep(20);
      const spec = { template: 'ledger', hardware: machine.name };
      machine.workflow = '';
      const { status, body, text } = await this.insist(
        'POST',
        '/workflows',
        { spec },
        { 'idempotency-key': `${number}` },
      );
      if (status !== 201) throw new Error(`creating a workflow gave ${status}: ${text}`);
      machine.workflow = body.metadata.name;
      this.ledger.created.add(machine.workflow);
      for (const giveUp = Date.now() + STUCK_MS; ; await sleep(250)) {
        const { body } = await this.insist('GET', `/workflows/${machine.workflow}`);
        if (!body.status || isFinished(body.status.state)) break;
        if (Date.now() > giveUp) return;
      }
    }
  }

  /** One that is in the middle of a script, unless the work has run out. */
  private async busyMachine() {
    for (const giveUp = Date.now() + 10_000; Date.now() < giveUp; await sleep(10)) {
      const running = this.ledger.executions.findLast(({ outcome }) => outcome === 'running');
      const machine = this.machines.find(
        ({ name, workflow }) => name === running?.machine && workflow === running.workflow,
      );
      if (machine) return machine;
    }
    return this.machines[0];
  }

  private async cancel({ workflow }: Machine) {
    this.ledger.cancelAsked.add(workflow);
    if ((await this.insist('POST', `/workflows/${workflow}/cancel`)).status === 200)
      this.ledger.cancelled.add(workflow);
  }

  private async inject() {
    const { site, schedule, machines, settings, weather } = this;
    let deck: string[] = [];
    for (; this.faults < settings.faults; this.faults++) {
      await sleep(schedule.between(0, 400));
      const due = (this.faults * settings.workflows) / settings.faults;
      for (const giveUp = Date.now() + STUCK_MS; this.begun < due && Date.now() < giveUp; ) await sleep(20);
      const [server, ms] = [schedule.pick(site.servers), schedule.between(100, 1500)];
      const kinds = {
        'server killed': [server, () => site.killServer(server, ms)],
        'server frozen': [server, () => site.freezeServer(server, ms)],
        'database restarted': [site, () => site.restartDatabase(ms)],
        'database crashed': [site, () => site.crashDatabase(ms)],
        'all links cut': [machines, () => machines.map((machine) => machine.cutLink())],
        'messages dropped': ['drop', () => Object.assign(weather, { drop: weather.drop + 10 })],
        'messages doubled': ['double', () => Object.assign(weather, { double: weather.double + 50 })],
        'machine restarted': [machines, async () => (await this.busyMachine()).restart()],
        'workflow cancelled': ['cancel', async () => this.cancel(await this.busyMachine())],
      };
      // Drawn without replacement, so that a short run meets every kind too.
      if (deck.length === 0) deck = [...Object.keys(kinds), 'server killed'];
      const [kind] = deck.splice(Math.floor(schedule.between(0, deck.length)), 1);
      const [victim, strike] = kinds[kind];
      await this.repairs.get(victim);
      this.repairs.set(victim, strike());
      this.injected[kind] = (this.injected[kind] ?? 0) + 1;
    }
    await Promise.all(this.repairs.values());
  }

  async run() {
    const [server] = this.site.servers;
    const names = Array.from({ length: this.settings.machines }, (_, index) => `machine-${index}`);
    await server.apply([ledgerTemplate, ...names.map((name) => hardware(name))]);
    const addresses = this.site.servers.map(({ addresses }) => addresses.agent);
    try {
      for (const [index, name] of names.entries()) {
        const servers = index % 2 ? addresses : addresses.toReversed();
        const random = seeded(`${this.settings.seed} ${name}`);
        this.machines.push(new Machine(name, await server.agentEnv(name), servers, this.ledger, this.weather, random));
      }
      await Promise.all([this.inject(), ...this.machines.map((machine) => this.work(machine))]);
    } finally {
      await Promise.all(this.machines.map((machine) => machine.powerOff()));
      await Promise.allSettled(this.repairs.values());
    }
    await this.insist('GET', '/templates');
    const { items: workflows } = await server.client.list(workflowSchema);
    const logs = new Map<string, string>();
    for (const { metadata } of workflows)
      logs.set(metadata.name, (await this.insist('GET', `/workflows/${metadata.name}/logs`)).text);
    const { ledger, weather, injected } = this;
    return { ledger, weather, injected, workflows, logs };
  }
}

/** Runs workflows while things break. The seed fixes the faults and their order; their exact instants are the host's. */
export async function runCampaign(settings: Settings) {
  const site = await Site.start();
  try {
    return await new Campaign(site, settings).run();
  } finally {
    await site.stop();
  }
}
