import { expect, test, vi } from 'vitest';
import { bmcQueue } from '../../../src/features/power/queue.ts';

function queueOf(...operations) {
  const log = { debug: vi.fn(), error: vi.fn() };
  const queue = bmcQueue({ settings: { timeoutMs: 1000 }, stop() {} }, operations, log);
  return { log, pass: () => queue.run({ signal: new AbortController().signal }), stop: queue.stop };
}

test('runs one operation at a time on a BMC, and routine work after the rest', async () => {
  const started = [];
  let finish = () => {};
  const finished = new Promise((resolve) => {
    finish = resolve;
  });
  const operation = (name, machines) => ({
    due: async () => machines.filter(({ id }) => !started.includes(`${name} ${id}`)),
    run: (id) => started.push(`${name} ${id}`) && finished,
  });
  const chassis = 'redfish://192.0.2.1/redfish/v1/Systems/';
  const { pass, stop } = queueOf(
    operation('check', [
      { id: 'a', bmc: `${chassis}1`, routine: true },
      { id: 'c', bmc: 'ipmi://192.0.2.2', routine: true },
    ]),
    operation('eject', [{ id: 'b', bmc: `${chassis}2`, routine: false }]),
  );
  await pass();
  await pass();
  expect(started).toEqual(['eject b', 'check c']);
  finish();
  await stop();
  await pass();
  expect(started).toEqual(['eject b', 'check c', 'check a']);
});

test('an operation that fails, or an address that cannot be read, holds up no other machine', async () => {
  const run = vi.fn(async () => {});
  const machines = [
    { id: 'odd', bmc: 'ipmi://2001:db8::1' },
    { id: 'sound', bmc: 'ipmi://192.0.2.2' },
  ];
  const { log, pass } = queueOf(
    { due: () => Promise.reject(new Error('broken')), run },
    { due: async () => machines.map((machine) => ({ ...machine, routine: false })), run },
  );
  await pass();
  expect(run.mock.calls.map(([id]) => id)).toEqual(['odd', 'sound']);
  expect(log.error).toHaveBeenCalledOnce();
});
