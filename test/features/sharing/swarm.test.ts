import fc from 'fast-check';
import { expect, test } from 'vitest';
import { partsOf } from '../../../src/contract/protocol/sharing.ts';
import { budgetFor } from '../../../worker-agent/src/share/budget.ts';
import { simulate, type Traits } from './simulation.ts';

const MiB = 1024 * 1024;
const PARTS = 48;
const fleet = (count: number, traits = (_: number): Traits => ({})) =>
  Array.from({ length: count }, (_, at) => traits(at));
/** In simulated time. */
const slowest = ({ times }) => Math.max(...times.filter(Number.isFinite));

test('one machine gets one copy at the speed of its link', () => {
  const result = simulate(fleet(1), PARTS);
  expect([slowest(result), result.copies]).toEqual([expect.closeTo(1, 1), expect.closeTo(1, 1)]);
});

test.each([
  ['12 machines', fleet(12), 2, 1.5],
  ['100 machines', fleet(100), 2, 1.5],
  ['32 that can keep a tenth of the image', fleet(32, () => ({ room: 3, files: 5 })), 2.5, 2.5],
  ['32, of which half lose power', fleet(32, (at) => (at % 2 ? { diesAt: 10_000 } : {})), 2.5, 2],
  ['32, of which the first is slow', fleet(32, (at) => (at ? {} : { speed: 0.1 })), 2.5, 2],
  ['32, of which one has no engine', fleet(32, (at) => (at ? {} : { canShare: false })), 3, 3],
  ['32, of which half take no connection', fleet(32, (at) => ({ blocksIn: at % 2 === 0 })), 4, 4],
  ['6 that are cut off from each other', fleet(6, () => ({ blocksIn: true })), 6.2, 6.2],
])('%s', (_, machines, times, copies) => {
  const result = simulate(machines, PARTS);
  expect(slowest(result)).toBeLessThan(times);
  expect(result.copies).toBeLessThan(copies);
});

test('a part enters each rack about once', () => {
  const racks = 5;
  const { links } = simulate(
    fleet(60, (at) => ({ rack: `r${at % racks}` })),
    PARTS,
  );
  const crossings = links.filter(({ child, parent }) => child.rack !== parent.rack).length;
  expect(links.length).toBeGreaterThan(50 * PARTS);
  expect(crossings).toBeLessThan(1.2 * racks * PARTS);
});

test('whatever its peers do, every living machine gets the image, within its room', () => {
  const time = fc.integer({ min: 0, max: 50 }).map((steps) => steps * 100);
  const traits = fc.record(
    {
      rack: fc.constantFrom('a', 'b'),
      blocksIn: fc.boolean(),
      blocksOut: fc.boolean(),
      canShare: fc.boolean(),
      files: fc.integer({ min: 3, max: 6 }),
      startsAt: time,
      diesAt: time.map((ms) => ms + 5100),
    },
    { requiredKeys: [] },
  );
  fc.assert(
    fc.property(
      fc.array(traits, { minLength: 1, maxLength: 8 }),
      fc.integer({ min: 1, max: 12 }),
      (machines, parts) => {
        const { times, mostPending } = simulate(
          machines.map((each) => ({ ...each, room: 3 })),
          parts,
        );
        expect(machines.filter(({ diesAt }, at) => !diesAt && !Number.isFinite(times[at]))).toEqual([]);
        expect(mostPending).toBeLessThanOrEqual(3);
      },
    ),
    { numRuns: 200, seed: 1 },
  );
});

test('the head is a part of its own, and no part of a large image is over 8 MiB', () => {
  const chunks = Array.from({ length: 8000 }, (_, at) => ({ digest: `${at}`, length: 1.3 * MiB, extents: [] }));
  const parts = partsOf({ chunks });
  expect(parts.flatMap((part) => part.chunks)).toEqual(chunks);
  expect(parts.slice(0, 2).map((part) => part.chunks.length)).toEqual([1, 6]);
});

test.each([
  ['a machine of 512 MB', 200, 400, { room: 4, files: 8 }],
  ['a machine with next to nothing to spare', 130, 400, { room: 3, files: 0 }],
  ['a small /tmp', 64_000, 40, { room: 3, files: 0 }],
  ['a server', 64_000, 60_000, { room: 24, files: 232 }],
])('the budget of %s', (_, memory, space, budget) => {
  expect(budgetFor([{ chunks: [], length: 8 * MiB }], memory * MiB, space * MiB)).toEqual(budget);
});
