import { expect, test } from 'vitest';
import { parseBmcAddress } from '../../../src/contract/schema/bmc.ts';
import { afterAccountChange } from '../../../src/features/lifecycle/wipe-results.ts';

test.for(['192.0.2.9', '2001:db8::9'])('a wipe that makes a BMC account at %s stores a valid address', (host) => {
  const machine = { spec: {}, status: { inventory: { bmc: { address: host } } } };
  const workflow = {
    secrets: { params: { bmcPassword: 'new' } },
    status: { actions: [{ uses: 'bmc-user', state: 'success' }] },
  };
  const { spec } = afterAccountChange(machine, { bmcUser: 'ingot' }, workflow);
  expect(parseBmcAddress(spec.bmc.address)).toMatchObject({ scheme: 'ipmi', host });
});
