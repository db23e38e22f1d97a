import type { Member } from './member.ts';

/** The place that every machine is in. */
export const SITE = 'site';

/** The first `count` of the set. They go to its end, so that repeated calls reach all of it at a cost that stays flat. */
export function rotate<T>(set: Set<T>, count: number): T[] {
  const first: T[] = [];
  for (const item of set) if (first.push(item) === count) break;
  if (first.length < set.size) for (const item of first) if (set.delete(item)) set.add(item);
  return first;
}

/** Members by rack, Network and site. */
export class ByPlace {
  private readonly sets = new Map<string, Set<Member>>();

  set(member: Member, belongs: boolean): void {
    for (const place of member.places) {
      const members = this.sets.get(place);
      if (belongs) this.sets.set(place, (members ?? new Set<Member>()).add(member));
      else if (members?.delete(member) && members.size === 0) this.sets.delete(place);
    }
  }

  hasAny(place: string): boolean {
    return this.sets.has(place);
  }

  some(place: string, count: number): Member[] {
    const members = this.sets.get(place);
    return members ? rotate(members, count) : [];
  }
}
