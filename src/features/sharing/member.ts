import { HEAD_PART, type PeerAddress, type SwarmJoin } from '../../contract/protocol/sharing.ts';

/** A `SwarmOrder` as the scheduling gives it, before the hashes are added. */
export type Order = { type: 'fetch'; part: number } | { type: 'share'; part: number; peer: PeerAddress };

/** A part that a member is taking from peers. */
export interface Transfer {
  parents: Set<Member>;
  /** Every parent that it has been given, so that none is given twice. */
  tried: Set<Member>;
  isStalled: boolean;
  /** When it was last given a parent. */
  since: number;
}

/** After this many failed connections in a row, a member counts as unable to serve, and as unable to reach anyone. */
const MAX_FAILURES_IN = 2;
const MAX_FAILURES_OUT = 6;

/** A machine in a swarm, as the tracker knows it. */
export class Member {
  readonly has = new Set<number>();
  /** Searches start here, so that they cost no more for a larger image. */
  firstLacking = 0;
  readonly room: number;
  readonly canShare: boolean;
  /** The parts that it was told to take, and has not written yet. */
  readonly pending = new Set<number>();
  /** Those of them that come from the server, and those that come from peers. A part may do both. */
  readonly fetching = new Set<number>();
  readonly transfers = new Map<number, Transfer>();
  /** The parts that its engine serves, each with the members that take it from there. */
  readonly children = new Map<number, Set<Member>>();
  /** Parts that its engine failed on. Only the server can give it these. */
  readonly refused = new Set<number>();
  port = 0;
  uploads = 0;
  uploadsEver = 0;
  /** Failed connections to it, and from it, since the last transfer that worked. */
  failuresIn = 0;
  failuresOut = 0;
  hasReachedAnyone = false;
  /** When a connection to it last failed. */
  failedAt = 0;
  /** How many parts it has got since it joined, and how many the average member had got by then. */
  received = 0;
  averageAtJoin = 0;
  isSlow = false;
  /** When data from the server last reached it, and when it last got a whole part. */
  receivedAt: number;
  advancedAt: number;

  constructor(
    readonly ip: string,
    /** Where it stands, nearest first: its rack, its Network, and the site that all share. */
    readonly places: string[],
    { has, room, canShare }: SwarmJoin,
    readonly send: (order: Order) => void,
    now: number,
  ) {
    for (const part of has) this.add(part);
    this.room = room;
    this.canShare = canShare;
    this.receivedAt = now;
    this.advancedAt = now;
  }

  add(part: number): void {
    this.has.add(part);
    while (this.has.has(this.firstLacking)) this.firstLacking++;
  }

  /** Whether others are sent to it. A slow member would slow all those beneath it. */
  get canServe(): boolean {
    return this.canShare && this.failuresIn < MAX_FAILURES_IN && !this.isSlow;
  }

  /** Whether only the server can be relied on to give it anything. */
  get isAlone(): boolean {
    const isCutOff =
      this.failuresIn >= MAX_FAILURES_IN && !this.hasReachedAnyone && this.failuresOut >= MAX_FAILURES_IN;
    return !this.canShare || isCutOff || this.failuresOut >= MAX_FAILURES_OUT;
  }

  /** Whether it can take another part from peers. One place is left for the server, and one is enough to find a way back. */
  get isIdle(): boolean {
    const lanes = this.isAlone ? Number(this.canShare) : this.room - 1;
    return this.transfers.size < lanes && this.pending.size < this.room;
  }

  /** The other parts are not written before the head, so they must leave room for it. */
  hasRoomFor(part: number): boolean {
    const awaitsHead = part !== HEAD_PART && !this.has.has(HEAD_PART) && !this.pending.has(HEAD_PART);
    return this.pending.has(part) || this.pending.size + Number(awaitsHead) < this.room;
  }

  mayTakeFromPeers(part: number): boolean {
    return !this.has.has(part) && !this.pending.has(part) && !this.refused.has(part) && this.hasRoomFor(part);
  }
}

/** Every link is needed in both directions, so each member should upload as much as it downloads. */
export const byLoad = (a: Member, b: Member): number => a.uploads - b.uploads || a.uploadsEver - b.uploadsEver;
