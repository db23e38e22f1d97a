import type { SwarmReport } from '../../contract/protocol/sharing.ts';
import { byLoad, type Member, type Transfer } from './member.ts';
import { PartSources } from './part-sources.ts';
import { ByPlace } from './places.ts';
import { Seed } from './seed.ts';

/** A transfer that takes longer than this is given one more parent, if a holder's link is idle. */
const SLOW_MS = 4000;
const MAX_PARENTS = 2;
/** A member is slow if the average one has got this many times as many parts in the same time. */
const SLOW_FACTOR = 3;
/** A member that could not be reached may only have been busy. */
const SECOND_CHANCE_MS = 30_000;
const CANDIDATES = 32;

/** The machines that are installing one image, and which takes what from whom. It does no I/O, and reads no clock. */
export class Swarm {
  readonly members = new Set<Member>();
  private readonly sources: PartSources[];
  private readonly seed: Seed;
  private readonly idle = new ByPlace();
  /** Rises by one when the members that still need parts have got one each, on average. */
  private average = 0;
  /** The server sends parts in their order, so no peer has any beyond this one. */
  private lastKept = -1;

  constructor(parts: number) {
    this.sources = Array.from({ length: parts }, (_, part) => new PartSources(part));
    this.seed = new Seed(parts, (part) => this.sourcesOf(part).isHeld);
  }

  isFinished(member: Member): boolean {
    return member.has.size >= this.sources.length;
  }

  join(member: Member, now: number): void {
    this.members.add(member);
    member.averageAtJoin = this.average;
    this.advance(member, now);
  }

  leave(member: Member, now: number): void {
    if (!this.members.delete(member)) return;
    this.seed.remove(member);
    this.idle.set(member, false);
    for (const part of this.sources.keys()) this.drop(member, part, now);
    this.grant(now);
  }

  report(member: Member, report: SwarmReport, now: number): void {
    if (report.type === 'receiving') member.receivedAt = now;
    if (!('part' in report) || report.part >= this.sources.length) return;
    const { part } = report;
    if (report.type === 'has') this.complete(member, report, now);
    if (report.type === 'written') member.pending.delete(part);
    if (report.type === 'stalled') this.stall(member, part, report.isConnected, now);
    if (report.type === 'dropped') this.drop(member, part, now);
    if (report.type === 'serves') {
      member.port = report.port;
      if (!member.children.has(part)) member.children.set(part, new Set());
      this.findChildren(member, part, now);
    }
    this.advance(member, now);
  }

  /** Call this every second. It helps slow transfers, and starts those that the bounded searches have missed. */
  tick(now: number): void {
    for (const member of this.members) {
      const isBehind = this.average - member.averageAtJoin > SLOW_FACTOR * Math.max(member.received, 0.5);
      this.change(member, { isSlow: isBehind && !this.isFinished(member) });
      if (member.failuresIn > 1 && now - member.failedAt > SECOND_CHANCE_MS) this.change(member, { failuresIn: 1 });
      for (const [part, transfer] of member.transfers) {
        const isServed = !transfer.isStalled && [...transfer.parents].some(({ isSlow }) => !isSlow);
        if (!isServed) this.addParent(member, part, now, () => true);
        else if (now - transfer.since > SLOW_MS) this.addParent(member, part, now, ({ uploads }) => uploads === 0);
      }
      this.fillLanes(member, now);
    }
    this.grant(now);
  }

  private sourcesOf(part: number): PartSources {
    return this.sources[part] as PartSources;
  }

  private advance(member: Member, now: number): void {
    this.fillLanes(member, now);
    this.grant(now);
  }

  private grant(now: number): void {
    for (const member of this.seed.grant(now)) this.idle.set(member, member.isIdle);
  }

  private fillLanes(member: Member, now: number): void {
    const isIdle = (): boolean => member.isIdle && !this.isFinished(member);
    for (let part = member.firstLacking; part <= this.lastKept && isIdle(); part++) this.start(member, part, now);
    this.idle.set(member, isIdle());
    if (!this.isFinished(member)) this.seed.queue(member);
  }

  /** The least loaded members come first, because those that start early are the ones that pass the part on. */
  private findChildren(parent: Member, part: number, now: number): void {
    const sources = this.sourcesOf(part);
    sources.update(parent);
    for (const place of parent.places) {
      if (!sources.isOpen(parent)) return;
      for (const member of this.idle.some(place, CANDIDATES).sort(byLoad))
        if (sources.isOpen(parent)) this.start(member, part, now);
    }
  }

  private start(member: Member, part: number, now: number): void {
    const parent = member.isIdle && member.mayTakeFromPeers(part) && this.sourcesOf(part).firstParent(member);
    if (!parent) return;
    const transfer: Transfer = { parents: new Set(), tried: new Set(), isStalled: false, since: now };
    member.pending.add(part);
    member.transfers.set(part, transfer);
    this.link(member, part, transfer, parent, now);
    this.idle.set(member, member.isIdle);
  }

  private addParent(member: Member, part: number, now: number, suits: (holder: Member) => boolean): void {
    const transfer = member.transfers.get(part);
    if (!transfer || transfer.parents.size >= MAX_PARENTS || member.fetching.has(part)) return;
    const parent = this.sourcesOf(part).anotherParent(member, (each) => !transfer.tried.has(each) && suits(each));
    if (parent) this.link(member, part, transfer, parent, now);
  }

  private link(member: Member, part: number, transfer: Transfer, parent: Member, now: number): void {
    transfer.parents.add(parent);
    transfer.tried.add(parent);
    Object.assign(transfer, { isStalled: false, since: now });
    parent.children.get(part)?.add(member);
    parent.uploads++;
    parent.uploadsEver++;
    for (const each of [member, parent]) this.sourcesOf(part).update(each);
    member.send({ type: 'share', part, peer: { ip: parent.ip, port: parent.port } });
  }

  private unlink(member: Member, part: number, parent: Member): void {
    if (!member.transfers.get(part)?.parents.delete(parent)) return;
    parent.children.get(part)?.delete(member);
    parent.uploads--;
    this.sourcesOf(part).update(parent);
  }

  /** Returns the parents that it had. */
  private endTransfer(member: Member, part: number): Member[] {
    const parents = [...(member.transfers.get(part)?.parents ?? [])];
    for (const parent of parents) this.unlink(member, part, parent);
    member.transfers.delete(part);
    return parents;
  }

  private complete(member: Member, { part, source, keeps }: SwarmReport & { type: 'has' }, now: number): void {
    if (member.has.has(part)) return;
    const parents = this.endTransfer(member, part);
    this.average += 1 / Math.max(1, this.seed.waiting);
    if (keeps) this.lastKept = Math.max(this.lastKept, part);
    member.add(part);
    member.received++;
    member.advancedAt = now;
    this.seed.received(member, part);
    if (this.isFinished(member)) this.seed.remove(member);
    this.sourcesOf(part).setKept(member, keeps);
    if (source === 'peers') Object.assign(member, { failuresOut: 0, hasReachedAnyone: true });
    for (const parent of parents) {
      if (source === 'peers' && parents.length === 1) this.change(parent, { failuresIn: 0 });
      this.findChildren(parent, part, now);
    }
  }

  /** With no connection, its parents are blocked, dead, or have been dropped by its engine for a wrong piece. */
  private stall(member: Member, part: number, isConnected: boolean, now: number): void {
    const transfer = member.transfers.get(part);
    if (!transfer) return;
    transfer.isStalled = true;
    this.sourcesOf(part).update(member);
    for (const parent of isConnected ? [] : [...transfer.parents]) {
      this.unlink(member, part, parent);
      // A member that reaches nobody says nothing about its parents.
      if (!member.isAlone) this.change(parent, { failuresIn: parent.failuresIn + 1, failedAt: now });
      member.failuresOut++;
    }
    this.addParent(member, part, now, () => true);
  }

  private change(member: Member, changes: Partial<Pick<Member, 'failuresIn' | 'failedAt' | 'isSlow'>>): void {
    const { canServe } = member;
    Object.assign(member, changes);
    if (member.canServe !== canServe) for (const sources of this.sources) sources.update(member);
  }

  private drop(member: Member, part: number, now: number): void {
    const orphans = [...(member.children.get(part) ?? [])];
    for (const child of orphans) this.unlink(child, part, member);
    member.children.delete(part);
    if (member.transfers.has(part)) {
      this.endTransfer(member, part);
      member.refused.add(part);
      if (!member.fetching.has(part)) member.pending.delete(part);
    }
    this.sourcesOf(part).setKept(member, false);
    for (const child of orphans) {
      const transfer = child.transfers.get(part) as Transfer;
      // It may serve the part again, once the server has given it the rest.
      transfer.tried.delete(member);
      if (transfer.parents.size === 0) this.stall(child, part, true, now);
    }
  }
}
