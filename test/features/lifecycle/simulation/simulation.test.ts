import { expect, test } from 'vitest';
import { simulate } from './run.ts';

// `npm run test:lifecycle` is the same with 500 machines.
test('a fleet settles, and no machine in use or not accepted is harmed, while BMCs fail and lie and the server is killed', async () => {
  const outcome = await simulate({ seed: 1, machines: 30, kills: 2, bmcTimeout: 1.5, bootTimeout: 20 });
  expect(outcome).toMatchObject({ unsettled: [], violations: [], errors: [], kills: 2 });
  expect(Math.min(outcome.calls.failed, outcome.calls.lied)).toBeGreaterThan(0);
}, 600_000);
