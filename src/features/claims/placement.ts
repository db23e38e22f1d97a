import { counted } from '../../contract/schema/fleet.ts';
import type { PlacementGroupSpec } from '../../contract/schema/placement-group.ts';

export interface Candidate {
  /** Its value of the group's label. */
  domain: string | undefined;
  /** The sum of the preferences that it meets. */
  score: number;
  /** Whether it waits in the agent. */
  isWarm?: boolean;
}

/** How many members a group has in each domain. */
export type Occupancy = Map<string | undefined, number>;

type Domains<C> = Map<string | undefined, C[]>;

const byScore = (a: Candidate, b: Candidate): number => b.score - a.score;
const total = (candidates: Candidate[]): number => candidates.reduce((sum, { score }) => sum + score, 0);
const warmCount = (candidates: Candidate[]): number => candidates.filter(({ isWarm }) => isWarm).length;
const occupiedDomains = (occupancy: Occupancy): string[] =>
  [...occupancy.keys()].filter((domain) => domain !== undefined);

export function byDomain<C extends { domain?: string }>(items: C[]): Domains<C> {
  const domains: Domains<C> = new Map();
  for (const item of items) {
    const others = domains.get(item.domain);
    if (others) others.push(item);
    else domains.set(item.domain, [item]);
  }
  return domains;
}

/** `depth` is how many members a candidate's domain would have if all better candidates in it were taken. */
function withDepth<C extends Candidate>(ranked: C[], occupancy: Occupancy): { candidate: C; depth: number }[] {
  const depths = new Map(occupancy);
  return ranked.map((candidate) => {
    const depth = depths.get(candidate.domain) ?? 0;
    depths.set(candidate.domain, depth + 1);
    return { candidate, depth };
  });
}

/**
 * Of the domains with at least `count` candidates, the one whose best `count` score highest. A tie goes to the one with
 * the most warm machines among those, and then to the smallest, which leaves the large ones to other claims.
 */
function bestFit<C extends Candidate>(domains: C[][], count: number): C[] | undefined {
  return domains
    .filter(({ length }) => length >= count)
    .map((all) => ({ all, score: total(all.slice(0, count)), warm: warmCount(all.slice(0, count)) }))
    .sort((a, b) => b.score - a.score || b.warm - a.warm || a.all.length - b.all.length)[0]?.all;
}

/** Uses as few new domains as possible: those with members first, and then the largest, until one fits the rest. */
function packDomains<C extends Candidate>(ranked: C[], count: number, occupancy: Occupancy): C[] {
  const chosen = ranked
    .filter(({ domain }) => occupancy.has(domain))
    .sort((a, b) => (occupancy.get(b.domain) ?? 0) - (occupancy.get(a.domain) ?? 0));
  const others = [...byDomain(ranked.filter(({ domain }) => !occupancy.has(domain))).values()].sort(
    (a, b) => b.length - a.length,
  );
  for (const [index, largest] of others.entries()) {
    const missing = count - chosen.length;
    if (missing <= 0) break;
    chosen.push(...((largest.length >= missing && bestFit(others.slice(index), missing)) || largest));
  }
  return chosen;
}

/** The candidates that the policy lets the group take together, best first. */
function order<C extends Candidate>(ranked: C[], count: number, group: PlacementGroupSpec, occupancy: Occupancy): C[] {
  const labelled = ranked.filter(({ domain }) => domain !== undefined);
  const unlabelled = ranked.filter(({ domain }) => domain === undefined);
  switch (group.policy) {
    // Limits on disjoint sets make a matroid, so taking the best that is still allowed is optimal.
    case 'anti-affinity':
      return withDepth(labelled, occupancy)
        .filter(({ depth }) => depth < (group.maxPerDomain ?? 1))
        .sort((a, b) => byScore(a.candidate, b.candidate) || a.depth - b.depth)
        .map(({ candidate }) => candidate);
    case 'soft-anti-affinity':
      return withDepth(labelled, occupancy)
        .sort((a, b) => a.depth - b.depth)
        .map(({ candidate }) => candidate)
        .concat(unlabelled);
    case 'affinity': {
      const occupied = occupiedDomains(occupancy);
      const allowed = labelled.filter(({ domain }) => occupied.every((current) => current === domain));
      return bestFit([...byDomain(allowed).values()], count) ?? [];
    }
    case 'soft-affinity':
      return packDomains(labelled, count, occupancy).concat(unlabelled);
  }
}

/** The best `count` candidates, or nothing if no choice keeps the policy. Ties go to the earlier candidate. */
export function place<C extends Candidate>(
  candidates: C[],
  count: number,
  group?: PlacementGroupSpec,
  occupancy: Occupancy = new Map(),
): C[] | undefined {
  const ranked = candidates.toSorted(byScore);
  const allowed = group ? order(ranked, count, group, occupancy) : ranked;
  return allowed.length >= count ? allowed.slice(0, count) : undefined;
}

function domainCount(count: number, key: string): string {
  if (!/^[a-z]+$/i.test(key)) return `${counted(count, 'value')} of ${key}`;
  return counted(count, key, key.endsWith('is') ? key : /(s|x|ch|sh)$/.test(key) ? `${key}es` : `${key}s`);
}

/** Why a hard policy leaves too few of these candidates, as the clauses that follow "4 are free". */
export function explainShortage(candidates: Candidate[], group: PlacementGroupSpec, occupancy: Occupancy): string[] {
  const { policy, topologyKey: key, maxPerDomain = 1 } = group;
  const domains = byDomain(candidates);
  const unlabelled = domains.get(undefined)?.length ?? 0;
  domains.delete(undefined);
  const clauses = unlabelled > 0 ? [`${counted(unlabelled, 'has', 'have')} no ${key} label`] : [];
  if (domains.size === 0) return clauses;
  if (policy === 'anti-affinity') {
    const capacity = order(candidates, candidates.length, group, occupancy).length;
    const limit = `with room for ${capacity} at ${maxPerDomain} in each`;
    return [...clauses, `in only ${domainCount(domains.size, key)}`, ...(capacity === domains.size ? [] : [limit])];
  }
  const [current, ...others] = occupiedDomains(occupancy);
  if (others.length > 0) return [`but the group's members are in ${domainCount(others.length + 1, key)} already`];
  if (current !== undefined)
    return [...clauses, `${domains.get(current)?.length ?? 0} in the group's ${key} ${current}`];
  return [...clauses, `at most ${Math.max(...[...domains.values()].map(({ length }) => length))} in one ${key}`];
}

/** The ways in which the members, with their present labels, break a hard policy. */
export function breaches(
  { policy, topologyKey: key, maxPerDomain = 1 }: PlacementGroupSpec,
  occupancy: Occupancy,
): string[] {
  if (policy.startsWith('soft')) return [];
  const occupied = occupiedDomains(occupancy).sort();
  const unlabelled = occupancy.get(undefined);
  const found = unlabelled ? [`${counted(unlabelled, 'member has', 'members have')} no ${key} label`] : [];
  if (policy === 'affinity')
    return occupied.length > 1 ? [...found, `the members are in ${domainCount(occupied.length, key)}`] : found;
  const crowded = occupied.filter((domain) => (occupancy.get(domain) ?? 0) > maxPerDomain);
  return [
    ...found,
    ...crowded.map(
      (domain) => `${key} ${domain} has ${occupancy.get(domain)} members, and the limit is ${maxPerDomain}`,
    ),
  ];
}
