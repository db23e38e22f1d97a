import { expect, test } from 'vitest';
import { SESSIONS } from '../../../src/apps/lab/bmc/redfish/logins.ts';
import { PROFILES } from '../../../src/apps/lab/bmc/redfish/profiles.ts';
import { redfishError } from '../../../src/apps/lab/bmc/redfish.ts';
import { vendorBmc } from './vendor-bmc.ts';

const withoutBasic = (profile) => ({ ...profile, sessions: { ...profile.sessions, limit: 4, basic: 'disabled' } });
const FULL = { trouble: 'busy', message: expect.stringContaining('all its sessions are in use') };

function fill(bmc, count = bmc.profile.sessions.limit) {
  for (let at = 0; at < count; at++) bmc.logins.sessions.set(`${SESSIONS}/other-${at}`, { token: `token-${at}` });
}

test.each(['idrac9', 'ilo5', 'gb200'])('a full session table stops only a BMC without Basic (%s)', async (name) => {
  const [open, strict] = [await vendorBmc(PROFILES[name]), await vendorBmc(withoutBasic(PROFILES[name]))];
  for (const { bmc } of [open, strict]) fill(bmc);
  expect(await open.power()).toBe('off');
  await expect(strict.power()).rejects.toMatchObject(FULL);
  strict.bmc.logins.sessions.delete(`${SESSIONS}/other-0`);
  for (const _ of [1, 2, 3]) expect(await strict.power()).toBe('off');
  expect(strict.bmc.logins.sessions.size).toBe(strict.bmc.profile.sessions.limit - 1);
});

test.each([401, 503])('a BMC that has no session for a Basic request, and says %d, is only busy', async (status) => {
  const { bmc, power } = await vendorBmc(PROFILES.xcc);
  bmc.intercept = async (request, answer) =>
    request.headers.authorization ? redfishError(status, 'SessionLimitExceeded') : answer(request);
  await expect(power()).rejects.toMatchObject(FULL);
});

test('a call that is cut short logs out', async () => {
  const { bmc, power } = await vendorBmc(PROFILES.openbmc);
  const stop = new AbortController();
  bmc.intercept = (request, answer) =>
    request.headers['x-auth-token'] && request.path.endsWith('/Systems')
      ? new Promise(() => stop.abort())
      : answer(request);
  await expect(power({ signal: stop.signal })).rejects.toMatchObject({ trouble: 'unreachable' });
  expect(bmc.logins.sessions.size).toBe(0);
});

test('a session whose logout never came is ended at the next login, and no other is', async () => {
  const { bmc, power } = await vendorBmc({ ...PROFILES.openbmc, pageSize: 1 });
  fill(bmc, 1);
  bmc.intercept = (request, answer) => (request.method === 'DELETE' ? Promise.reject() : answer(request));
  await power();
  expect(bmc.logins.sessions.size).toBe(2);
  bmc.intercept = (request, answer) => answer(request);
  await power();
  expect([...bmc.logins.sessions.keys()]).toEqual([`${SESSIONS}/other-0`]);
});

test('a session that the BMC ends is no wrong password', async () => {
  const { bmc, call } = await vendorBmc(PROFILES.openbmc);
  await call(async (driver) => {
    await driver.power();
    bmc.logins.sessions.clear();
    await expect(driver.power()).rejects.toMatchObject({ trouble: 'busy' });
  });
});

test('a mistyped password does not tie a BMC to sessions that it cannot give', async () => {
  const { bmc, power } = await vendorBmc(PROFILES.idrac9);
  bmc.intercept = async (request, answer) => {
    const response = await answer(request);
    return response.status === 401 ? { ...response, headers: {} } : response;
  };
  await expect(power({ password: 'mistyped' })).rejects.toMatchObject({ trouble: 'wrong-password' });
  fill(bmc);
  await expect(power()).rejects.toMatchObject(FULL);
  expect(await power()).toBe('off');
});
