import type { Member } from './member.ts';
import { rotate } from './places.ts';

/** A part can be passed on only once it is whole, so the server sends few at a time. Three keep its link busy. */
const SLOTS = 3;
/** Machines that cannot share gain nothing by waiting, and the server's link may be much faster than theirs. */
const SLOTS_FOR_LONE_MEMBERS = 32;
/** A transfer that is silent for this long, or that this many others have overtaken, no longer keeps others waiting. */
const SILENT_MS = 4000;
const MAX_OVERTAKEN = 2 * SLOTS;
const STARVED_MS = 10_000;
const CANDIDATES = 32;

/** Why the server would send a part, most urgent first. */
enum Need {
  NoOtherSource,
  PeersFailed,
  NotStarted,
  UnderWay,
}

interface Slot {
  member: Member;
  part: number;
  pool: Pool;
  sentBefore: number;
}

/** Members that take turns at some slots. */
interface Pool {
  size: number;
  queue: Set<Member>;
}

/**
 * Decides what the server itself sends. It sends first what no machine has, and then whatever is still missing, so that
 * its link is never idle and machines whose peers fail them are no slower than with no peers at all.
 */
export class Seed {
  private readonly sharing: Pool = { size: SLOTS, queue: new Set() };
  private readonly lone: Pool = { size: SLOTS_FOR_LONE_MEMBERS, queue: new Set() };
  private slots: Slot[] = [];
  private sent = 0;

  constructor(
    private readonly parts: number,
    private readonly isHeld: (part: number) => boolean,
  ) {}

  /** How many members still lack a part. */
  get waiting(): number {
    return this.sharing.queue.size + this.lone.queue.size;
  }

  /** A member that is queued already keeps its place. */
  queue(member: Member): void {
    const [own, other] = member.isAlone ? [this.lone, this.sharing] : [this.sharing, this.lone];
    own.queue.add(member);
    other.queue.delete(member);
  }

  remove(member: Member): void {
    for (const { queue } of [this.sharing, this.lone]) queue.delete(member);
    this.slots = this.slots.filter((slot) => slot.member !== member);
  }

  received(member: Member, part: number): void {
    if (!member.fetching.delete(part)) return;
    this.slots = this.slots.filter((slot) => slot.member !== member || slot.part !== part);
    if (!member.isAlone) this.sent++;
  }

  /** Fills the free slots. Returns the members that were given a part. */
  grant(now: number): Member[] {
    this.slots = this.slots.filter(
      ({ member, pool, sentBefore }) =>
        now - member.receivedAt < SILENT_MS && (pool === this.lone || this.sent - sentBefore <= MAX_OVERTAKEN),
    );
    const granted: Member[] = [];
    for (const pool of [this.sharing, this.lone]) {
      for (let choice = this.choose(pool, now); choice; choice = this.choose(pool, now)) {
        const { member, part } = choice;
        this.slots.push({ member, part, pool, sentBefore: this.sent });
        member.fetching.add(part);
        member.pending.add(part);
        member.receivedAt = now;
        if (pool.queue.delete(member)) pool.queue.add(member);
        member.send({ type: 'fetch', part });
        granted.push(member);
      }
    }
    return granted;
  }

  private choose(pool: Pool, now: number): { member: Member; part: number } | undefined {
    if (this.slots.filter((slot) => slot.pool === pool).length >= pool.size) return undefined;
    const share = Math.ceil(SLOTS / this.waiting);
    let best: { member: Member; part: number; need: Need } | undefined;
    for (const member of rotate(pool.queue, CANDIDATES)) {
      // The first of a crowd to join must not take every slot, and it may be a slow one.
      const hasTurn = member.fetching.size < Math.min(share, 2 * member.received + 1);
      const wish = hasTurn ? this.wishOf(member, now) : undefined;
      if (wish && (!best || wish.need < best.need)) best = { member, ...wish };
      if (best?.need === Need.NoOtherSource) break;
    }
    return best;
  }

  private wishOf(member: Member, now: number): { part: number; need: Need } | undefined {
    let best: { part: number; need: Need } | undefined;
    for (let part = member.firstLacking; part < this.parts && best?.need !== Need.NoOtherSource; part++) {
      if (member.has.has(part) || member.fetching.has(part) || !member.hasRoomFor(part)) continue;
      const need = this.needOf(member, part, now);
      if (!best || need < best.need) best = { part, need };
    }
    return best;
  }

  private needOf(member: Member, part: number, now: number): Need {
    const transfer = member.transfers.get(part);
    if (member.isAlone) return transfer ? Need.UnderWay : Need.NoOtherSource;
    const isComing = (): boolean =>
      this.slots.some((slot) => slot.part === part && slot.member.canServe && !slot.member.isAlone);
    if (member.canServe && !this.isHeld(part) && !isComing()) return Need.NoOtherSource;
    if (transfer?.isStalled || member.refused.has(part))
      return now - member.advancedAt > STARVED_MS ? Need.NoOtherSource : Need.PeersFailed;
    return transfer ? Need.UnderWay : Need.NotStarted;
  }
}
