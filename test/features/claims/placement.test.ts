import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { policies } from '../../../src/contract/schema/placement-group.ts';
import { breaches, explainShortage, place } from '../../../src/features/claims/placement.ts';

const domain = fc.constantFrom('a', 'b', 'c', 'd', undefined);
const site = fc.record({
  candidates: fc.array(fc.record({ domain, score: fc.nat(5) }, { noNullPrototype: true }), {
    maxLength: 9,
    size: 'max',
  }),
  members: fc.array(domain, { maxLength: 3 }),
  count: fc.integer({ min: 1, max: 5 }),
  maxPerDomain: fc.integer({ min: 1, max: 3 }),
});

function subsets(items, size) {
  if (size === 0) return [[]];
  return items.flatMap((item, at) => subsets(items.slice(at + 1), size - 1).map((rest) => [item, ...rest]));
}

function tally(domains) {
  const counts = new Map();
  for (const each of domains) counts.set(each, (counts.get(each) ?? 0) + 1);
  return counts;
}

/** A choice's cost, compared place by place, or nothing if the policy forbids it. Written from the manual. */
function cost(policy, { members, maxPerDomain }, chosen) {
  const all = tally([...members, ...chosen.map((each) => each.domain)].filter(Boolean));
  const unlabelled = chosen.filter((each) => !each.domain).length;
  const score = -chosen.reduce((sum, each) => sum + each.score, 0);
  switch (policy) {
    case 'affinity':
      return unlabelled === 0 && all.size === 1 ? [score] : undefined;
    case 'anti-affinity':
      return chosen.every((each) => all.get(each.domain) <= maxPerDomain) ? [score] : undefined;
    case 'soft-affinity':
      return [unlabelled, all.size];
    case 'soft-anti-affinity':
      return [unlabelled, [...all.values()].reduce((sum, count) => sum + count ** 2, 0), score];
    default:
      return [score];
  }
}

const compare = (a, b) => a.map((value, at) => value - b[at]).find(Boolean) ?? 0;

describe.each([...policies, undefined])('policy %s', (policy) => {
  it('finds a placement whenever brute force does, and none is better', () => {
    const outcomes = new Set();
    const property = fc.property(site, (given) => {
      const { candidates, members, count, maxPerDomain } = given;
      const group = policy && { policy, topologyKey: 'rack', maxPerDomain };
      const chosen = place(candidates, count, group, tally(members));
      const [best] = subsets(candidates, count)
        .map((subset) => cost(policy, given, subset))
        .filter(Boolean)
        .sort(compare);
      outcomes.add(Boolean(best));
      expect(chosen && cost(policy, given, chosen)).toEqual(best);
      expect(Boolean(chosen)).toBe(Boolean(best));
      if (chosen) expect(candidates.filter((each) => chosen.includes(each))).toHaveLength(count);
    });
    fc.assert(property, { numRuns: 1500 });
    expect(outcomes.size).toBe(2);
  });
});

const free = (...domains) => domains.map((domain) => ({ domain, score: 0 }));

it('spreads under anti-affinity even where the limit would allow a crowd', () => {
  const group = { policy: 'anti-affinity', topologyKey: 'rack', maxPerDomain: 2 } as const;
  expect(place(free('a', 'a', 'b'), 2, group)).toEqual(free('a', 'b'));
});

it.each([
  ['anti-affinity', 'rack', ['a', 'a', 'b', undefined], [], '1 has no rack label, in only 2 racks'],
  ['anti-affinity', 'chassis', ['a', 'b'], ['a'], 'in only 2 chassis, with room for 1 at 1 in each'],
  ['anti-affinity', 'power/feed', ['a'], [], 'in only 1 value of power/feed'],
  ['affinity', 'rack', ['a', 'a', 'b'], [], 'at most 2 in one rack'],
  ['affinity', 'rack', ['a', 'a', 'b'], ['b'], "1 in the group's rack b"],
  ['affinity', 'switch', ['a'], ['a', 'b'], "but the group's members are in 2 switches already"],
] as const)('explains %s by %s over %j beside %j', (policy, topologyKey, domains, members, text) => {
  expect(explainShortage(free(...domains), { policy, topologyKey }, tally(members)).join(', ')).toBe(text);
});

it('tells the breaches of hard policies alone', () => {
  const told = (policy) => breaches({ policy, topologyKey: 'rack' }, tally(['a', 'a', 'b', undefined]));
  expect(told('affinity')).toEqual(['1 member has no rack label', 'the members are in 2 racks']);
  expect(told('anti-affinity')).toEqual(['1 member has no rack label', 'rack a has 2 members, and the limit is 1']);
  expect(told('soft-anti-affinity')).toEqual([]);
});
