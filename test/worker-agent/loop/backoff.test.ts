import { expect, it } from 'vitest';
import { retryDelay } from '../../../worker-agent/src/loop/backoff.ts';

const range = (failures, reconnectMs, isBusy = false) =>
  [0, 1].map((random) => retryDelay({ failures, reconnectMs, isBusy }, random));

it('brings a small site back at once, and tries every five seconds in a long outage', () => {
  expect([range(0, 6), range(1, 6), range(2000, 6)]).toEqual([
    [0, 200],
    [300, 400],
    [3750, 5000],
  ]);
});

it('spreads a large site over the time that the server asks for, with busy agents first', () => {
  expect([range(0, 20_000), range(0, 20_000, true)]).toEqual([
    [0, 20_000],
    [0, 5000],
  ]);
  expect([range(9, 20_000), range(9, 20_000, true)]).toEqual([
    [15_000, 20_000],
    [3750, 5000],
  ]);
});
