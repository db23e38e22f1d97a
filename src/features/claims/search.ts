import type { PlacementGroupSpec } from '../../contract/schema/placement-group.ts';
import type { FreeMachine, Search } from '../hardware/index.ts';
import type { Occupancy } from './placement.ts';

/**
 * Says when `choose` has seen enough machines to make the choice that it would make among all. Undefined for affinity,
 * which compares whole domains. `warm` says of each machine in a warm pool whether it waits in the agent yet.
 */
export function searchFor(
  count: number,
  choose: (free: FreeMachine[]) => FreeMachine[] | undefined,
  group: PlacementGroupSpec | undefined,
  occupancy: Occupancy,
  warm: Map<string, boolean>,
): Search | undefined {
  if (group && !group.policy.endsWith('anti-affinity')) return undefined;
  return {
    count,
    favoured: [...warm.keys()].filter((id) => warm.get(id)),
    suffices(some, unread) {
      const winsTie = ({ id, isErased }: FreeMachine): boolean =>
        warm.get(id) !== false && (isErased || !unread.isErased);
      const wins = (machine: FreeMachine): boolean =>
        machine.score > unread.score || (machine.score === unread.score && winsTie(machine));
      const chosen = choose(some);
      if (!chosen?.every(wins)) return false;
      // An unread machine in an empty domain could still beat one that shares its domain.
      const empty = chosen.flatMap(({ domain }) => (domain === undefined || occupancy.has(domain) ? [] : domain));
      return !group || new Set(empty).size === chosen.length;
    },
  };
}
