import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { TestServer } from '../../support/server.ts';
import { hardware, inventory, setStatus } from '../lifecycle/support.ts';
import { login, redfish } from './support.ts';

// With no --bmc-allow, as by default. Only simulators are ever called.
let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ env: { INGOT_BMC_ALLOW: undefined } });
});
afterAll(() => server.stop());

async function discover(name: string, address: string, labels: object) {
  await server.apply([hardware(name, {}, labels)]);
  await setStatus(server, name, { standing: 'discovered', inventory: inventory({ bmc: { address, mac: '' } }) });
}

const bmcOf = async (name: string) => (await server.ok('GET', `/hardware/${name}`)).spec.bmc;
const setBmc = (...args: string[]) =>
  server.cli(['hardware', 'set-bmc', '--username', 'admin', '--password-file', '-', ...args], { input: 'site-pw\n' });

test('set-bmc stores the password for a reported address only once the operator has vouched for it', async () => {
  await discover('ours', '127.1.0.5', { lot: 'a' });
  await discover('theirs', '127.2.0.5', { lot: 'a' });
  const refused = await setBmc('--phase', 'discovered');
  expect([await bmcOf('ours'), await bmcOf('theirs')]).toEqual([undefined, undefined]);
  expect(refused.stderr).toMatch(/theirs itself reported ipmi:\/\/127.2.0.5.*--within/);

  // Neither a blind yes nor a first step without the password gets round it.
  expect((await setBmc('--phase', 'discovered', '--yes')).stderr).toContain('--within');
  expect((await server.api('POST', '/hardware/theirs/set-bmc', { username: 'admin' })).body.code).toBe(
    'confirmation_required',
  );

  const partly = await setBmc('-l', 'lot=a', '--within', '127.1.0.0/24');
  expect(partly.stderr).toContain('theirs itself reported');
  expect(partly.stderr).not.toContain('ours itself');
  expect(await setBmc('ours', '--within', '127.1.0.0/24')).toMatchObject({ code: 0 });
  expect(await bmcOf('theirs')).toBeUndefined();
  expect(await setBmc('theirs', '--yes')).toMatchObject({ code: 0 });
  expect(await bmcOf('theirs')).toMatchObject({ address: 'ipmi://127.2.0.5', username: 'admin' });
});

test('an address that a wipe took from the agent gets no later password until it is confirmed', async () => {
  const bmc = await redfish();
  onTestFinished(() => bmc.close());
  let calls = 0;
  bmc.server.on('request', () => calls++);
  const record = (password: unknown) =>
    hardware('made', { bmc: { address: bmc.address, ...login, password } }, { lot: 'b' });
  await server.apply([record(login.password)]);
  await setStatus(server, 'made', { reportedBmc: bmc.address });

  const changed = await server.ok('POST', '/hardware/made/change-bmc-password', { password: 'site-pw' });
  expect([calls, changed.message]).toEqual([0, expect.stringContaining('made itself reported')]);
  expect((await setBmc('-l', 'lot=b')).stderr).toContain('made itself reported');
  for (const password of ['site-pw', { secret: 'site', key: 'bmc' }])
    await expect(server.apply([record(password)])).rejects.toThrow('made itself reported');

  await server.ok('POST', '/hardware/made/set-bmc', { address: bmc.address });
  expect((await server.apply([record('site-pw')])).items).toMatchObject([{ result: 'updated' }]);
});

test("a BMC's redirect takes the password to no other host", async () => {
  const [bmc, elsewhere] = [await redfish(), await redfish()];
  onTestFinished(() => void [bmc, elsewhere].map((each) => each.close()));
  let calls = 0;
  elsewhere.server.on('request', () => calls++);
  const location = `${elsewhere.address.replace('redfish+', '')}/redfish/v1/Systems`;
  bmc.intercept = async () => ({ status: 307, headers: { location } });
  for (const address of [bmc.address, bmc.address.replace('redfish', 'webhook')]) {
    await server.apply([hardware('redirected', { bmc: { address, ...login } })]);
    expect(await server.ok('POST', '/hardware/redirected/check-bmc', {})).toMatchObject({ result: 'refused' });
  }
  expect(calls).toBe(0);
});
