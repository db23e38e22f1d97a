import type { Member } from './member.ts';
import { rotate } from './places.ts';

/** A part can be passed on only once it is whole, so the server sends few at a time. Three keep its link busy. */
const SLOTS = 3;
/** Machines that cannot share gain nothing by waiting, and the server's link may be much faster than theirs. */
const SLOTS_FOR_LONE_MEMBERS = 32;
/** A transfer that is silent for this long, or that this many others have overtaken, no longer keeps others waiting. */
const SILENT_MS = 4000;
const MAX_OVERTAKEN = 3 * SLOTS;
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
  isAlone: boolean;
  sentBefore: number;
}

/**
 * Decides what the server itself sends. It sends first what no machine has, and then whatever is still missing, so that
 * its link is never idle and machines whose peers fail them are no slower than with no peers at all.
 */
export class Seed {
  private readonly waiting = new Set<Member>();
  private slots: Slot[] = [];
  private sent = 0;

  constructor(
    private readonly parts: number,
    private readonly isHeld: (part: number) => boolean,
  ) {}

  add(member: Member): void {
    this.waiting.add(member);
  }

  remove(member: Member): void {
    this.waiting.delete(member);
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
      ({ member, isAlone, sentBefore }) =>
        now - member.receivedAt < SILENT_MS && (isAlone || this.sent - sentBefore <= MAX_OVERTAKEN),
    );
    const granted: Member[] = [];
    for (let slot = this.choose(now); slot; slot = this.choose(now)) {
      const { member, part } = slot;
      this.slots.push(slot);
      member.fetching.add(part);
      member.pending.add(part);
      member.receivedAt = now;
      // To the back of the queue.
      if (this.waiting.delete(member)) this.waiting.add(member);
      member.send({ type: 'fetch', part });
      granted.push(member);
    }
    return granted;
  }

  private choose(now: number): Slot | undefined {
    const lone = this.slots.filter(({ isAlone }) => isAlone).length;
    const hasSlot = ({ isAlone }: Member): boolean =>
      isAlone ? lone < SLOTS_FOR_LONE_MEMBERS : this.slots.length - lone < SLOTS;
    const each = Math.ceil(SLOTS / this.waiting.size);
    let best: { member: Member; part: number; need: Need } | undefined;
    for (const member of rotate(this.waiting, CANDIDATES)) {
      const wish = hasSlot(member) && member.fetching.size < each ? this.wishOf(member, now) : undefined;
      if (wish && (!best || wish.need < best.need)) best = { member, ...wish };
      if (best?.need === Need.NoOtherSource) break;
    }
    return best && { member: best.member, part: best.part, isAlone: best.member.isAlone, sentBefore: this.sent };
  }

  private wishOf(member: Member, now: number): { part: number; need: Need } | undefined {
    let best: { part: number; need: Need } | undefined;
    for (let part = 0; part < this.parts && best?.need !== Need.NoOtherSource; part++) {
      if (member.has.has(part) || member.fetching.has(part) || !member.hasRoomFor(part)) continue;
      const need = this.needOf(member, part, now);
      if (!best || need < best.need) best = { part, need };
    }
    return best;
  }

  private needOf(member: Member, part: number, now: number): Need {
    const transfer = member.transfers.get(part);
    if (member.isAlone) return transfer ? Need.UnderWay : Need.NoOtherSource;
    const isComing = (): boolean => this.slots.some((slot) => slot.part === part && !slot.isAlone);
    if (member.isReachable && !this.isHeld(part) && !isComing()) return Need.NoOtherSource;
    if (transfer?.isStalled || member.refused.has(part))
      return now - member.advancedAt > STARVED_MS ? Need.NoOtherSource : Need.PeersFailed;
    return transfer ? Need.UnderWay : Need.NotStarted;
  }
}
