import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import type { Profile } from '../../../src/apps/lab/bmc/redfish/profile.ts';
import { PROFILES } from '../../../src/apps/lab/bmc/redfish/profiles.ts';
import { link } from '../../../src/apps/lab/bmc/redfish/protocol.ts';
import { TestServer } from '../../support/server.ts';
import { QUICK } from '../lifecycle/site.ts';
import { hardware, statusOf } from '../lifecycle/support.ts';
import { Box, certificate, login, redfish } from './support.ts';

let server: TestServer;
const tls = certificate();
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK });
});
afterAll(() => server.stop());

async function add({ onTestFinished }: TestContext, name: string, profile: Profile, password = login.password) {
  const box = new Box();
  const bmc = await redfish(box, tls, profile);
  bmc.login.username = 'root';
  onTestFinished(() => bmc.close());
  await server.apply([hardware(name, { bmc: { address: bmc.address, username: 'root', password } })]);
  return { box, bmc };
}

const check = (name: string) => server.ok('POST', `/hardware/${name}/check-bmc`, {});
const change = (name: string, password: string) =>
  server.ok('POST', `/hardware/${name}/change-bmc-password`, { password });

describe.concurrent('a BMC that demands a new password', () => {
  test.for(['idrac10', 'openbmc', 'dgxH100'])('says what to run, and then works (%s)', async (vendor, t) => {
    const name = vendor.toLowerCase();
    const { box, bmc } = await add(t, name, PROFILES[vendor]);
    bmc.mustChangePassword = true;
    const command = `ingot hardware change-bmc-password ${name} --password-file FILE`;
    for (const _ of [1, 2, 3]) t.expect((await check(name)).message).toContain(command);
    t.expect((await server.cli(['hardware', 'power', 'on', name])).stderr).toContain(command);
    const changed = await server.cli(command.replace('FILE', '-').split(' ').slice(1), { input: 'A-new-one-42\n' });
    t.expect([changed.code, bmc.login.password]).toEqual([0, 'A-new-one-42']);
    t.expect((await server.cli(['hardware', 'power', 'on', name, '--boot', 'network'])).code).toBe(0);
    t.expect(box.boots).toEqual(['network']);
    await t.expect.poll(() => bmc.logins.sessions.size).toBe(0);
  });

  test('keeps the old one if it refuses the new one, which is not shown', async (t) => {
    const { bmc } = await add(t, 'picky', PROFILES.xcc);
    bmc.mustChangePassword = true;
    t.expect(await change('picky', 'q7z')).toMatchObject({
      result: 'refused',
      message: t.expect.stringContaining('*** is not'),
    });
    t.expect((await change('picky', 'A-new-one-42')).result).toBe('ok');
  });

  test('has it stored, and its certificate pinned, although it then shows two hosts', async (t) => {
    const { bmc } = await add(t, 'twins', PROFILES.xcc);
    bmc.mustChangePassword = true;
    const Members = ['/redfish/v1/Systems/1', '/redfish/v1/Systems/1/'].map(link);
    bmc.intercept = async (request, answer) => {
      const response = await answer(request);
      return request.path.endsWith('/Systems') && response.status === 200
        ? { ...response, body: { Members } }
        : response;
    };
    t.expect((await change('twins', 'A-new-one-42')).result).toBe('ok');
    t.expect((await statusOf(server, 'twins')).power.fingerprint).toBeDefined();
    t.expect((await check('twins')).message).toContain('it has 2 systems');
  });
});

describe.concurrent('a BMC that sends no Basic challenge', () => {
  test.for(['idrac10', 'openbmc'])('is not locked by a wrong password at first contact (%s)', async (vendor, t) => {
    const name = `wrong-${vendor}`;
    const { bmc } = await add(t, name, PROFILES[vendor], 'a-wrong-one');
    for (const _ of [1, 2, 3]) t.expect((await check(name)).result).toBe('wrong-password');
    t.expect(bmc.badLogins).toBeLessThan(3);
    await server.ok('POST', `/hardware/${name}/set-bmc`, { password: login.password });
    for (const _ of [1, 2, 3]) t.expect((await check(name)).result).toBe('ok');
  });

  test('is found to have the new password of an interrupted change', async (t) => {
    const { bmc } = await add(t, 'interrupted', PROFILES.idrac10);
    await check('interrupted');
    bmc.login.password = 'A-new-one-42';
    t.expect((await change('interrupted', 'A-new-one-42')).result).toBe('ok');
  });

  test('is reached again after Basic is switched off', async (t) => {
    const sessions = { ...PROFILES.idrac10.sessions };
    await add(t, 'hardened', { ...PROFILES.idrac10, sessions });
    await check('hardened');
    sessions.basic = 'disabled';
    t.expect((await server.cli(['hardware', 'power', 'on', 'hardened'])).code).toBe(0);
    for (const _ of [1, 2, 3]) t.expect((await check('hardened')).result).toBe('ok');
  });
});
