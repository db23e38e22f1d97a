import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { RESET, type RedfishSimulator, redfishError, SYSTEM } from '../../../src/apps/lab/bmc/redfish.ts';
import { parsePowerState } from '../../../src/features/bmc/driver.ts';
import { Redfish } from '../../../src/features/bmc/drivers/redfish.ts';
import { Box, certificate, login, redfish, target } from './support.ts';

type Intercept = RedfishSimulator['intercept'];

function driverFor(address: string, fields: object = {}) {
  const driver = new Redfish(target(address, fields));
  onTestFinished(() => driver.close());
  return driver;
}

async function setUp(intercept?: Intercept, tls?: { key: string; cert: string }) {
  const box = new Box();
  const bmc = await redfish(box, tls);
  if (intercept) bmc.intercept = intercept;
  onTestFinished(() => bmc.close());
  return { box, bmc, driver: driverFor(bmc.address) };
}

/** Changes the system's resource, and adds others. */
const showing =
  (change: () => object, others: Record<string, Record<string, unknown>> = {}): Intercept =>
  async (request, answer) => {
    if (others[request.path] && request.method === 'GET') return { status: 200, body: others[request.path] };
    const response = await answer(request);
    return request.path === SYSTEM && response.body
      ? { ...response, body: { ...response.body, ...change() } }
      : response;
  };

/** The override is written at `path` alone, and shows only there. */
const overrideAt =
  (path: string, refusal: string, extra: object): Intercept =>
  async (request, answer) => {
    if (request.path === path) return answer({ ...request, path: SYSTEM });
    if (request.method === 'PATCH') return redfishError(400, refusal);
    const Boot = { BootSourceOverrideEnabled: 'Disabled', BootSourceOverrideTarget: 'None' };
    return showing(() => ({ Boot, ...extra }))(request, answer);
  };

const settings = (path: string) => ({ '@Redfish.Settings': { SettingsObject: { '@odata.id': path } } });

const habits: Record<string, Intercept | undefined> = {
  'has no habit': undefined,
  'refuses its own weak ETag': async (request, answer) => {
    if (request.method === 'PATCH' && !request.headers['if-match']) return redfishError(428, 'PreconditionRequired');
    const response = await answer(request);
    return { ...response, headers: { etag: `W/${response.headers?.etag}` } };
  },
  'refuses every ETag': async (request, answer) =>
    request.headers['if-match'] ? redfishError(412, 'PreconditionFailed') : answer(request),
  'takes overrides at its settings resource': overrideAt(
    `${SYSTEM}/Settings`,
    'PropertyNotWritable',
    settings(`${SYSTEM}/Settings`),
  ),
  'has a settings resource with no override in it': showing(() => settings('/pending'), {
    '/pending': { Boot: { BootOrder: [] } },
  }),
  'sends overrides on to a future-state resource': overrideAt(`${SYSTEM}/SD`, 'OperationSupportedInFutureStateURI', {}),
  'needs all three boot fields': async (request, answer) =>
    request.body.Boot && Object.keys(request.body.Boot).length < 3
      ? redfishError(400, 'PropertyMissing')
      : answer(request),
  'lists its resets behind ActionInfo, with ForceOn and no On': (request, answer) => {
    if (request.body.ResetType)
      return answer({ ...request, body: { ResetType: request.body.ResetType === 'ForceOn' ? 'On' : '' } });
    const reset = { target: RESET, '@Redfish.ActionInfo': '/info' };
    const info = { Parameters: [{ Name: 'ResetType', AllowableValues: ['ForceOn'] }] };
    return showing(() => ({ Actions: { '#ComputerSystem.Reset': reset } }), { '/info': info })(request, answer);
  },
  'lists a baseboard that cannot boot': showing(() => ({}), {
    '/redfish/v1/Systems': { Members: [{ '@odata.id': '/gpu' }, { '@odata.id': SYSTEM }] },
    '/gpu': { PowerState: 'On' },
  }),
  'links by absolute URLs of another host': showing(() => ({}), {
    '/redfish/v1/Systems': { Members: [{ '@odata.id': `https://bmc.invalid${SYSTEM}` }] },
  }),
  'does each write as a task': (() => {
    let finish = async () => {};
    return async (request, answer) => {
      if (request.path === '/task') return finish().then(() => ({ status: 200, body: { TaskState: 'Completed' } }));
      if (request.method === 'GET') return answer(request);
      finish = async () => void (await answer(request));
      return { status: 202, headers: { location: '/task', 'retry-after': '0.01' } };
    };
  })(),
  'deletes a task as soon as it has ended': async (request, answer) => {
    if (request.path === '/task') return { status: 404 };
    const response = await answer(request);
    return request.method === 'GET' ? response : { status: 202, headers: { location: '/task', 'retry-after': '0.01' } };
  },
};

test.each(Object.keys(habits))('netboots a machine once whose BMC %s', async (habit) => {
  const { box, driver } = await setUp(habits[habit]);
  expect(await driver.power()).toBe('off');
  await driver.setBoot('network', undefined);
  await driver.setPower('on');
  expect(await driver.power()).toBe('on');
  expect(box.boots).toEqual(['network']);
});

test('sets the mode of each firmware, also where an unchanged Enabled is refused', async () => {
  const { bmc, driver } = await setUp(async (request, answer) =>
    bmc.chassis.once && request.body.Boot?.BootSourceOverrideEnabled
      ? redfishError(400, 'NoOperation')
      : answer(request),
  );
  await driver.setBoot('network', 'bios');
  expect(bmc.mode).toBe('Legacy');
  await driver.setBoot('disk', 'uefi');
  expect([bmc.mode, bmc.chassis.once]).toEqual(['UEFI', 'disk']);
});

test('refuses to choose between two systems, and takes the one in the address', async () => {
  const Members = [SYSTEM, `${SYSTEM}/`].map((path) => ({ '@odata.id': path }));
  const { bmc, driver } = await setUp(showing(() => ({}), { '/redfish/v1/Systems': { Members } }));
  await expect(driver.power()).rejects.toThrow('it has 2 systems');
  expect(await driverFor(bmc.address + SYSTEM).power()).toBe('off');
});

test.each([
  [redfishError(400, 'InvalidOperationForSystemState'), 'busy'],
  [{ status: 400, body: { error: { '@Message.ExtendedInfo': { MessageId: 'IDRAC.2.8.SYS518' } } } }, 'busy'],
  [redfishError(503, 'ServiceTemporarilyUnavailable'), 'busy'],
  [redfishError(403, 'PasswordChangeRequired'), 'refused'],
])('sorts the error %j as %s', async (response, trouble) => {
  const { driver } = await setUp(async (request, answer) => (request.method === 'POST' ? response : answer(request)));
  await expect(driver.setPower('on')).rejects.toMatchObject({ trouble });
});

test('only a word for off is off', () => {
  const said = [
    'On',
    'on',
    'Chassis Power is on\n',
    'PoweringOn',
    'PoweringOff',
    'Off',
    'not off',
    'Offline',
    '',
    null,
  ];
  expect(said.map(parsePowerState).join()).toBe('on,on,on,changing,changing,off,unknown,unknown,unknown,unknown');
});

describe('certificates', () => {
  const [own, other] = [certificate(), certificate()];

  test('one that is pinned, or signed by the given authority, passes', async () => {
    const { bmc } = await setUp(undefined, own);
    const memory = {};
    for (const fields of [{ memory }, { memory }, { tls: { ca: own.cert } }, { tls: { fingerprint: own.fingerprint } }])
      expect(await driverFor(bmc.address, fields).power()).toBe('off');
    expect(memory).toMatchObject({ fingerprint: own.fingerprint.replaceAll(':', '').toLowerCase() });
  });

  test('any other is sent no request', async () => {
    let requests = 0;
    const misnamed = certificate('DNS:other.invalid');
    const { bmc } = await setUp(async () => ({ status: 200, body: { requests: requests++ } }), misnamed);
    const trusts = [{ ca: other.cert }, { ca: misnamed.cert }, { fingerprint: other.fingerprint }];
    for (const fields of [{ memory: { fingerprint: 'ab' } }, ...trusts.map((tls) => ({ tls }))])
      await expect(driverFor(bmc.address, fields).power()).rejects.toMatchObject({ trouble: 'certificate' });
    expect(requests).toBe(0);
  });
});

test("OpenStack's sushy can drive the simulator", async () => {
  const { box, bmc } = await setUp();
  const script = `
import sys, sushy
system = sushy.Sushy(sys.argv[1], auth=sushy.auth.BasicAuth(*sys.argv[2:])).get_system()
system.set_system_boot_options(sushy.BOOT_SOURCE_TARGET_PXE, sushy.BOOT_SOURCE_ENABLED_ONCE, sushy.BOOT_SOURCE_MODE_BIOS)
system.reset_system(sushy.RESET_ON)
system.refresh()
print(system.power_state.value, system.boot.enabled.value)`;
  const url = `${bmc.address.replace('redfish+', '')}/redfish/v1`;
  const { stdout } = await promisify(execFile)(
    '/usr/bin/python3',
    ['-c', script, url, login.username, login.password],
    { env: {} },
  );
  expect([stdout.trim(), box.boots, bmc.mode]).toEqual(['On Disabled', ['network'], 'Legacy']);
});
