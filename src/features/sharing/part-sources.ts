import { byLoad, type Member } from './member.ts';
import { ByPlace, SITE } from './places.ts';

/**
 * aria2 uploads to three of a torrent's peers at a time, counts the one that it downloads from among them, and leaves
 * any others choked for ten seconds. So each part spreads down a tree in which nobody has more.
 */
const MAX_CHILDREN = 2;
const MAX_CHILDREN_OF_HOLDER = 3;
const CANDIDATES = 16;

/** The members from which one part can be had. */
export class PartSources {
  /** They have all of it, and keep it. */
  private readonly holders = new ByPlace();
  /** They hold it, or are taking it from peers. */
  private readonly involved = new ByPlace();
  /** They serve it, and can take another child. */
  private readonly open = new ByPlace();
  private readonly keepers = new Set<Member>();

  constructor(private readonly part: number) {}

  get isHeld(): boolean {
    return this.holders.hasAny(SITE);
  }

  setKept(member: Member, isKept: boolean): void {
    if (isKept) this.keepers.add(member);
    else this.keepers.delete(member);
    this.update(member);
  }

  /** Call this after any change to the member that concerns this part. */
  update(member: Member): void {
    const holds = member.canServe && this.keepers.has(member);
    const isSource = holds || (member.canServe && member.transfers.get(this.part)?.isStalled === false);
    this.holders.set(member, holds);
    this.involved.set(member, isSource);
    this.open.set(member, isSource && this.childrenOf(member) < MAX_CHILDREN);
  }

  /** If the part is in the member's rack already, the member waits for a parent there, so it enters each rack once. */
  firstParent({ places }: Member): Member | undefined {
    const place = places.find((each) => this.involved.hasAny(each));
    return this.isHeld && place ? this.open.some(place, CANDIDATES).sort(byLoad)[0] : undefined;
  }

  /** Only a holder will do, because any other source might be waiting for this member itself. */
  anotherParent({ places }: Member, suits: (holder: Member) => boolean): Member | undefined {
    for (const place of places) {
      const [parent] = this.holders
        .some(place, CANDIDATES)
        .filter((holder) => this.childrenOf(holder) < MAX_CHILDREN_OF_HOLDER && suits(holder))
        .sort(byLoad);
      if (parent) return parent;
    }
    return undefined;
  }

  isOpen(member: Member): boolean {
    return this.childrenOf(member) < MAX_CHILDREN;
  }

  private childrenOf(member: Member): number {
    return member.children.get(this.part)?.size ?? Number.POSITIVE_INFINITY;
  }
}
