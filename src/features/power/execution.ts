import type { PowerState } from '../../contract/schema/bmc.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import { MissingKey } from '../../platform/db/errors.ts';
import { endBoot } from '../agents/index.ts';
import { BmcError, type BmcSession, type Bmcs, bmcUserOf, type Switch } from '../bmc/index.ts';
import { type Facts, isWanted, lacksConfirmation, lockMachine, objectionTo } from './machines.ts';
import { noteInsertion } from './media.ts';
import { endRequest, firstPending, type Pending, updateSwitchingOff } from './requests.ts';
import { already, type Ending, nextStep, type Progress, switchedOn } from './steps.ts';

const MAX_FAILURES = 6;
const MAX_MISMATCHES = 3;
const LAPSED: Ending = { state: 'lapsed', message: '' };

/** Ends a turn from inside a step. */
class Ended extends Error {
  constructor(readonly ending: Ending) {
    super(ending.message);
  }
}

/** Takes one request as far as it can go without waiting. */
export class Execution {
  private readonly began = performance.now();
  private readonly timeoutMs: number;
  /** What the BMC has just said. Absent for a driver that can neither read nor cut the power. */
  private state: PowerState | undefined;
  private ownsBmc = false;

  constructor(
    private readonly db: Database,
    private readonly bmcs: Bmcs,
    private readonly facts: Facts,
    private pending: Pending,
  ) {
    this.timeoutMs = bmcs.settings.timeoutMs;
  }

  private get now(): number {
    return Math.round(this.facts.now.getTime() + performance.now() - this.began);
  }

  /** False if another caller has the BMC. */
  async take(): Promise<boolean> {
    const ending = this.endingFor(this.facts);
    if (ending) return this.end(ending).then(() => true);
    // All is stored while the BMC is held, so that the next holder goes on from it.
    const visited = await this.bmcs
      .visit(this.facts, (visit) => this.during(visit), { failed: (error) => this.failed(error) })
      .catch((error: unknown) => this.leaveToAnother(error));
    return Boolean(visited);
  }

  /** This replica lacks the key. The request stays due and counts no failure, and says why if nobody else takes it. */
  private async leaveToAnother(error: unknown): Promise<void> {
    if (!(error instanceof IngotError && error.cause instanceof MissingKey)) throw error;
    await this.db.query("update power_requests set message = $2 where id = $1 and state = 'pending' and message = ''", [
      this.pending.id,
      'waiting for a replica that has the encryption key',
    ]);
  }

  private async during(visit: BmcSession): Promise<void> {
    const current = await firstPending(this.db, this.facts.id);
    if (current?.id !== this.pending.id || !current.isDue) return;
    this.pending = current;
    try {
      await (visit.driver.power ? this.advance(visit) : this.wake(visit));
    } catch (error) {
      if (!(error instanceof Ended)) throw error;
      await this.end(error.ending);
    }
  }

  private endingFor(facts: Facts): Ending | undefined {
    const { request, progress, created_at: createdAt } = this.pending;
    // A new boot is the best proof that a cycle is over.
    if (progress.stopped && progress.started && facts.hasBooted) return switchedOn(request, progress);
    // A machine that may have lost its power for a cycle gets it back, whatever has changed.
    if (this.owesPower && facts.spec.bmc) return undefined;
    return this.reasonToStop(
      facts,
      !progress.cut && !progress.started && this.now - createdAt.getTime() > 20 * this.timeoutMs,
    );
  }

  private get owesPower(): boolean {
    return this.pending.request.operation === 'cycle' && Boolean(this.pending.progress.cut);
  }

  private reasonToStop(facts: Facts, isStale = false): Ending | undefined {
    const { request } = this.pending;
    if (!isWanted(request, facts)) return LAPSED;
    const { bmc, netboot } = facts.spec;
    if ((request.unlessAgent || request.operation === 'arm') && (!bmc || netboot?.enabled === false))
      return {
        state: 'done',
        message: `not started, since ${bmc ? 'its netboot is disabled' : 'it has no BMC any more'}: boot it by hand`,
      };
    const message =
      objectionTo(request, facts) ?? (isStale && request.by === 'operator' ? 'it was not begun in time' : undefined);
    return message ? { state: 'failed', message } : undefined;
  }

  /**
   * Stores what is about to be done, once it has checked under the machine's locks that it still may be. Every command
   * that changes a machine's power or boot device passes here first.
   */
  private async intend(
    visit: BmcSession,
    progress: Progress,
    cuts = false,
    also?: (tx: Transaction) => Promise<void>,
  ): Promise<void> {
    const next = { ...this.pending.progress, ...progress };
    const { request, progress: sofar } = this.pending;
    if (!this.ownsBmc && (cuts || !this.owesPower)) {
      await this.bmcs.assertOwn(bmcUserOf(this.facts));
      this.ownsBmc = true;
    }
    await this.db.transaction(async (tx) => {
      const locked = await lockMachine(tx, this.facts.id);
      if (!locked) throw new Ended(LAPSED);
      const { facts } = locked;
      if (facts.spec.bmc?.address !== this.facts.spec.bmc?.address)
        throw new BmcError('busy', 'its address has just changed');
      const ending = cuts || !this.owesPower ? this.reasonToStop(facts) : undefined;
      if (ending) throw new Ended(ending);
      if (this.state && !sofar.cut && !sofar.stopped && lacksConfirmation(request, locked, this.state))
        throw new Ended({ state: 'unconfirmed', message: 'left on, since it may be running a system of its own' });
      await visit.assertHeld(tx);
      const stored = await tx.query(
        "update power_requests set progress = $2, holds = (holds or $3) and not $4 where id = $1 and state = 'pending' returning 1",
        [this.pending.id, JSON.stringify(next), cuts, Boolean(next.stopped)],
      );
      // Another replica can end a request without calling the BMC.
      if (stored.length === 0 && (cuts || !this.owesPower)) throw new Ended(LAPSED);
      if (cuts || locked.row.switchingOff) await updateSwitchingOff(tx, [facts.id]);
      await also?.(tx);
    });
    this.pending.progress = next;
  }

  /** A state counts when the BMC gives it twice in a row. */
  private async agreedState(visit: BmcSession): Promise<PowerState> {
    const { request, progress } = this.pending;
    let last = await visit.read();
    // A recheck that finds all well costs one call.
    if (request.by === 'reconciler' && last === request.operation && !progress.cut && !progress.started)
      throw new Ended(already(last));
    for (let reads = 1; reads < 5; reads++) {
      const state = await visit.read();
      if (state === last) return state;
      last = state;
    }
    return 'unknown';
  }

  private async advance(visit: BmcSession): Promise<void> {
    for (let state = await this.agreedState(visit); ; ) {
      const { request, progress } = this.pending;
      this.state = state;
      const step = nextStep(request, progress, state, { now: this.now, patienceMs: 2 * this.timeoutMs });
      switch (step.do) {
        case 'end':
          throw new Ended(step.ending);
        case 'doubt':
          throw new BmcError('busy', step.message);
        case 'wait':
          return this.putOff(this.timeoutMs / 30, `waiting for the machine, which is ${state}`);
        case 'set-boot':
          await this.setBoot(visit, state);
          break;
        case 'note-stopped':
          // The agent that ran before is dead, however alive its connection may look for a while.
          await this.intend(visit, { stopped: true, sentAt: undefined, sends: 0, failures: 0 }, false, (tx) =>
            endBoot(tx, this.facts.id),
          );
          break;
        case 'send':
          await this.send(visit, step.state);
          state = await this.agreedState(visit);
      }
    }
  }

  private async setBoot(visit: BmcSession, state: PowerState): Promise<void> {
    const { request, progress } = this.pending;
    const { id, spec, status } = this.facts;
    const fromIso = request.boot === 'network' && spec.netboot?.virtualMedia;
    await this.intend(visit, {}, false, fromIso ? (tx) => noteInsertion(tx, id) : undefined);
    try {
      if (fromIso && !progress.bootSetAt) await this.insertIso(visit);
      if (request.boot) await visit.driver.setBoot?.(fromIso ? 'cd' : request.boot, spec.firmware ?? status.firmware);
      this.pending.progress = { ...progress, bootSetAt: this.now };
    } catch (error) {
      const canDefer = request.operation === 'cycle' && state === 'on' && !progress.stopped;
      if (!(error instanceof BmcError && error.details.needsOff && canDefer)) throw error;
      this.pending.progress = { ...progress, bootDeferred: true };
    }
  }

  private async insertIso({ driver }: BmcSession): Promise<void> {
    const { isoUrl } = this.bmcs.settings;
    if (!driver.insertMedia || !isoUrl) throw new BmcError('refused', 'netboot.virtualMedia takes a Redfish BMC');
    const url = await isoUrl(this.facts).catch((error: unknown) => {
      throw error instanceof IngotError && error.code === 'failed'
        ? new Ended({ state: 'failed', message: error.message })
        : error;
    });
    await driver.insertMedia(url);
  }

  private async send(visit: BmcSession, state: Switch): Promise<void> {
    const { sends = 0 } = this.pending.progress;
    const cuts = state !== 'on';
    await this.intend(visit, { sentAt: this.now, sends: sends + 1, [cuts ? 'cut' : 'started']: true }, cuts);
    await visit.driver.setPower(state).catch((error: unknown) => {
      // A command that got no answer may still take effect, so it keeps its time to do so.
      if (error instanceof BmcError && error.trouble !== 'unreachable')
        this.pending.progress = { ...this.pending.progress, sentAt: undefined, sends };
      throw error;
    });
  }

  private async wake(visit: BmcSession): Promise<void> {
    const { operation, by, unlessAgent } = this.pending.request;
    const wakes = operation === 'on' || unlessAgent;
    if (wakes) await this.intend(visit, {});
    if (wakes || by === 'operator' || by === 'workflow') await visit.driver.setPower(wakes ? 'on' : 'off');
    const message = 'sent a Wake-on-LAN packet, which cannot be confirmed, and does nothing to a machine that is on';
    throw new Ended(by === 'operator' || by === 'workflow' ? { state: 'done', message, started: wakes } : LAPSED);
  }

  private async putOff(waitMs: number, message: string): Promise<void> {
    await this.db.query(
      `update power_requests set progress = $2, message = $3, due_at = now() + $4 * interval '1 ms' where id = $1 and state = 'pending'`,
      [this.pending.id, JSON.stringify(this.pending.progress), message, waitMs],
    );
  }

  private async failed({ trouble, message, details }: BmcError): Promise<void> {
    const { progress } = this.pending;
    const counter = trouble === 'not-applied' ? 'mismatches' : 'failures';
    const count = (progress[counter] ?? 0) + 1;
    this.pending.progress = { ...progress, [counter]: count };
    const isFinal = details.final || trouble === 'certificate' || trouble === 'refused';
    const leftOff = this.owesPower && progress.stopped;
    const most = trouble === 'not-applied' ? MAX_MISMATCHES : MAX_FAILURES * (this.owesPower ? 2 : 1);
    if (isFinal || count >= most)
      return this.end({ state: 'failed', message: `${message}${leftOff ? '. The machine may be off' : ''}` });
    return this.putOff(Math.min(this.timeoutMs, (this.timeoutMs / 30) * 2 ** (count - 1)), `trying again: ${message}`);
  }

  private end(ending: Ending): Promise<void> {
    return this.db.transaction(async (tx) => {
      const locked = await lockMachine(tx, this.facts.id);
      if (locked) await endRequest(tx, locked, this.pending, ending);
    });
  }
}
