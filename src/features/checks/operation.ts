import { randomUUID } from 'node:crypto';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { agentsOf } from '../agents/index.ts';
import type { Bmcs } from '../bmc/index.ts';
import { type HardwareRow, patchStatus, readHardware, storeTransition } from '../hardware/index.ts';
import { explain, gatherFacts, type Netboot } from '../netboot/index.ts';
import { addRequests, type BmcOperation, firstPending, listRequests, lockMachine } from '../power/index.ts';
import { CALLS } from './calls.ts';
import { type BmcCall, conclude, isCleanUp, type Outcome, STAGES, stageAfter, type Work } from './stages.ts';
import { type CheckRow, dueChecks, readCheck, saveCheck } from './store.ts';
import { stateOf } from './view.ts';

const MAX_FAILURES = 4;

/** One step of one check. Each method returns whether the next step can follow at once. */
class Step {
  constructor(
    private readonly db: Database,
    private readonly bmcs: Bmcs,
    private readonly netboot: Netboot,
    private readonly check: CheckRow,
    private readonly machine: HardwareRow,
  ) {}

  async take(): Promise<boolean> {
    const { machine } = this;
    const { state, cancelled } = this.check;
    // What the check knows of the power is then about another machine, or from before a restore.
    if (machine.spec.bmc?.address !== state.address) return this.abandon("its BMC's address has changed");
    if (machine.status.heldAt) return this.abandon('the database was restored');
    if (state.requestId) return this.awaitRequest();
    if ((cancelled || machine.spec.protected) && !isCleanUp(state.stage)) {
      state.wasCutShort = true;
      return this.advance();
    }
    const work = STAGES[state.stage].work(state, machine);
    if (!work) return this.advance();
    if (work.do === 'request') return this.request(work);
    return work.do === 'call' ? this.call(work.call) : this.awaitAgent(work.fromIso);
  }

  /** Stores the state, and runs `also` under the machine's lock unless another replica was first. */
  private save(pauseMs: number | null, also: (tx: Transaction, row: HardwareRow) => Promise<unknown>): Promise<void> {
    return this.db.transaction(async (tx) => {
      const locked = await lockMachine(tx, this.machine.id);
      if (locked && (await saveCheck(tx, this.check, pauseMs))) await also(tx, locked);
    });
  }

  private async advance(outcome?: Outcome): Promise<boolean> {
    const { id, state } = this.check;
    if (outcome) STAGES[state.stage].ended(state, outcome, this.machine);
    const stage = stageAfter(state.stage);
    if (!stage) return this.finish();
    Object.assign(state, { stage, requestId: undefined, deadline: undefined, failures: undefined });
    if (stage !== 'restore-power') return saveCheck(this.db, this.check);
    await this.save(0, (tx, row) => patchStatus(tx, row.id, { check: { id, bootsAgent: false } }));
    return true;
  }

  private abandon(why: string): Promise<boolean> {
    const { state } = this.check;
    state.wasCutShort = true;
    state.results['clean-up'] = {
      result: 'failed',
      summary: `Ingot left the machine as it was when ${why}`,
      next: "Check its power, virtual CD drive and boot override on the BMC's web page",
    };
    return this.finish();
  }

  private async finish(): Promise<boolean> {
    const { state, startedAt } = this.check;
    conclude(state);
    const { timeline } = await gatherFacts(this.netboot, this.machine.id, startedAt);
    state.timeline = timeline.map(({ at, stage, outcome }) => {
      return { seconds: Math.round((Date.parse(at) - startedAt.getTime()) / 1000), stage, outcome };
    });
    const message = `its hardware check has ended: ${stateOf({ state, hasEnded: true })}`;
    await this.save(null, (tx, row) =>
      storeTransition(tx, row, { type: 'check-ended', message, status: { check: undefined } }),
    );
    return false;
  }

  private async noteBoot(): Promise<void> {
    const agent = (await agentsOf(this.db, [this.machine.id])).get(this.machine.id);
    this.check.state.boot = { since: this.check.now.getTime(), lastBootId: agent?.bootId ?? '' };
  }

  /** The operator has confirmed the check, so its requests are an operator's. */
  private async request({ request }: Work & { do: 'request' }): Promise<boolean> {
    const { state } = this.check;
    const id = randomUUID();
    state.requestId = id;
    if (request.operation === 'on' || request.operation === 'cycle') {
      state.started = true;
      await this.noteBoot();
    }
    await this.save(0, (tx, row) =>
      addRequests(tx, [{ id, hardwareId: row.id, request: { ...request, by: 'operator' } }]),
    );
    return false;
  }

  private async awaitRequest(): Promise<boolean> {
    const found = (await listRequests(this.db, this.machine.id)).find(({ id }) => id === this.check.state.requestId);
    if (found?.state === 'pending') return false;
    return this.advance(found?.state === 'done' ? {} : { failure: { cause: found?.message ?? 'its request is gone' } });
  }

  private async call(name: BmcCall): Promise<boolean> {
    const { db, bmcs, machine, check } = this;
    // An earlier request would change the power state that is about to be read.
    if (await firstPending(db, machine.id)) return false;
    let outcome: Outcome | undefined;
    const { error } =
      (await bmcs.withSession(machine, async (session) => {
        if ((await readCheck(db, machine.id))?.version === check.version)
          outcome = await CALLS[name](session, machine, bmcs);
      })) ?? {};
    if (!error) return outcome ? this.advance(outcome) : false;
    const failures = (check.state.failures ?? 0) + 1;
    if (!['busy', 'unreachable', 'not-applied'].includes(error.trouble) || failures >= MAX_FAILURES)
      return this.advance({ failure: { cause: error.message } });
    check.state.failures = failures;
    await saveCheck(db, check, (bmcs.settings.timeoutMs / 30) * 2 ** failures);
    return false;
  }

  private async awaitAgent(fromIso: boolean): Promise<boolean> {
    const { db, machine, check } = this;
    const { state, now } = check;
    if (!state.deadline || !state.boot) {
      if (!state.boot) await this.noteBoot();
      // With no boot image or no Network there is nothing to wait for.
      const { obstacle, networks } = await gatherFacts(this.netboot, machine.id, now);
      state.deadline = now.getTime() + (obstacle || networks.length === 0 ? 0 : state.timeoutMs);
      return saveCheck(db, check);
    }
    const agent = (await agentsOf(db, [machine.id])).get(machine.id);
    const hasArrived = agent?.connected && agent.bootId !== state.boot.lastBootId;
    if (!hasArrived && now.getTime() < state.deadline) {
      // Two ticks of the queue, so that other machines behind the same BMC get their turn.
      await saveCheck(db, check, Math.min(2000, Math.max(200, this.bmcs.settings.timeoutMs / 15)));
      return false;
    }
    // The agent's inventory is stored with its arrival, which may be later than this step's first read.
    Object.assign(machine, (await readHardware(db, [machine.id]))[0]);
    const facts = await gatherFacts(this.netboot, machine.id, new Date(state.boot.since));
    if (!hasArrived) {
      const { summary, causes } = explain({ ...facts, virtualMedia: fromIso });
      const next = causes.map(({ cause, remedy }) => `${cause}. Try: ${remedy}`).join('\n');
      return this.advance({ failure: { cause: summary, next: next || undefined } });
    }
    const script = facts.timeline.findLast(({ stage, outcome }) => stage === 'script' && outcome === 'agent');
    if (!fromIso || !script || script.message.includes('its ISO')) return this.advance({});
    const next = "Check that the firmware has the virtual CD drive among its boot devices, and watch the BMC's console";
    return this.advance({ failure: { cause: 'the firmware passed over the disc, and netbooted', next } });
  }
}

/** Runs hardware checks. A check goes on, and cleans up, whether or not anybody follows it. */
export function hardwareChecks(db: Database, bmcs: Bmcs, netboot: Netboot): BmcOperation {
  return {
    due: () => dueChecks(db),
    async run(id) {
      for (let goesOn = true; goesOn; ) {
        const [check, [machine]] = [await readCheck(db, id), await readHardware(db, [id])];
        if (!check || check.hasEnded || !machine) return;
        goesOn = await new Step(db, bmcs, netboot, check, machine).take();
      }
    },
  };
}
