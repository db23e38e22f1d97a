import { expect, onTestFinished, test, vi } from 'vitest';
import { controller, forEachItem } from '../../../src/platform/controller/controller.ts';
import { TryAgainLater } from '../../../src/platform/db/errors.ts';
import { Notifications } from '../../../src/platform/db/notifications.ts';

const HOUR = 3_600_000;

function start(run, options = {}) {
  const log = { debug: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const notifications = new Notifications('', log);
  const stop = controller({ name: 'work', everyMs: HOUR, topics: ['Thing'], run, ...options }, log, notifications);
  onTestFinished(stop);
  return { log, notifications, stop };
}

test('runs in full at the start and after a gap, and for the ids that notifications name', async () => {
  const runs = [];
  const { notifications } = start(async ({ changed }) => runs.push(changed));
  for (const [topic, id] of [
    ['Thing', 'a'],
    ['Other', 'b'],
    ['Thing', 'c'],
    ['Thing', 'a'],
  ])
    notifications.publish(topic, id);
  await expect.poll(() => runs).toEqual([undefined, ['a', 'c']]);
  notifications.publishGap();
  await expect.poll(() => runs).toEqual([undefined, ['a', 'c'], undefined]);
});

test('runs in full from time to time, although notifications never stop', async () => {
  let fullRuns = 0;
  const { notifications } = start(
    async ({ changed }) => {
      if (!changed) fullRuns++;
      queueMicrotask(() => notifications.publish('Thing', 'a'));
    },
    { everyMs: 100 },
  );
  await expect.poll(() => fullRuns).toBeGreaterThan(2);
});

test('goes on after a failure, and logs each new one once', async () => {
  const errors = [new Error('first'), new Error('first'), new TryAgainLater('away'), new Error('second')];
  const { log } = start(() => (errors.length > 0 ? Promise.reject(errors.shift()) : Promise.resolve()), {
    everyMs: 1,
    topics: undefined,
  });
  await expect.poll(() => errors).toEqual([]);
  await expect.poll(() => log.error.mock.calls.map(([{ error }]) => error)).toEqual(['first', 'second']);
  expect(log.debug).toHaveBeenCalledExactlyOnceWith({ error: 'away' }, 'cannot work; trying again');
});

test('a stop aborts the run, waits for it, and then cleans up', async () => {
  const order = [];
  const run = ({ signal }) =>
    new Promise((resolve) => signal.addEventListener('abort', () => setImmediate(() => resolve(order.push('run')))));
  await start(run, { stop: async () => order.push('stop') }).stop();
  expect(order).toEqual(['run', 'stop']);
});

test('one item that fails holds up no other', async () => {
  const done = [];
  const step = async (item) => (item === 1 ? Promise.reject(new Error('one')) : done.push(item));
  await expect(forEachItem([1, 2, 3], new AbortController().signal, step)).rejects.toThrow('one');
  expect(done).toEqual([2, 3]);
});
