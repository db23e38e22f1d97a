import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { PROFILES } from '../../../src/apps/lab/bmc/redfish/profiles.ts';
import { redfishError } from '../../../src/apps/lab/bmc/redfish.ts';
import { login } from './support.ts';
import { ISO, vendorBmc } from './vendor-bmc.ts';

describe.each(Object.entries(PROFILES))('%s', (_, profile) => {
  test('boots once from each device, and switches off', async () => {
    const { box, bmc, call } = await vendorBmc(profile);
    await call(async (driver) => {
      await driver.setBoot('setup', undefined);
      await driver.setBoot('network', 'uefi');
      await driver.setPower('on');
      expect(await driver.power()).toBe('on');
      await driver.setPower('soft-off');
      await driver.setBoot('disk', undefined);
      await driver.clearBoot();
      await driver.setPower('on');
      await driver.setPower('off');
      expect(await driver.power()).toBe('off');
    });
    expect([box.boots, bmc.mode, bmc.logins.sessions.size]).toEqual([['network', undefined], 'UEFI', 0]);
  });

  test('boots an ISO in place of another, with every collection in pages', async () => {
    const { box, bmc, call } = await vendorBmc({ ...profile, pageSize: 1 });
    bmc.chassis.disc = { url: 'http://192.0.2.9/other.iso', path: 'other' };
    await call(async (driver) => {
      await driver.insertMedia(ISO);
      await driver.setBoot('cd', 'uefi');
      await driver.setPower('on');
      expect([box.boots, bmc.chassis.disc?.url, await driver.hasMedia()]).toEqual([['cd'], ISO, true]);
      for (const _ of [1, 2]) await driver.ejectMedia('id-1');
    });
    expect(bmc.chassis.disc).toBeUndefined();
  });

  test.each([false, true])('changes the password (demanded: %s)', async (isDemanded) => {
    const { bmc, call, power } = await vendorBmc({ ...profile, pageSize: 1 });
    bmc.mustChangePassword = isDemanded;
    if (isDemanded)
      await expect(power()).rejects.toMatchObject({
        trouble: 'refused',
        message: expect.stringContaining('Run: ingot hardware change-bmc-password node-01'),
      });
    await call((driver) => driver.setPassword('A-new-one-42'));
    expect(await power({ password: 'A-new-one-42' })).toBe('off');
    expect([bmc.login.password, bmc.logins.sessions.size]).toEqual(['A-new-one-42', 0]);
  });
});

describe('the boot mode', () => {
  test.each(['oldIlo5', 'idrac8'])('is left as it is where it is read-only (%s)', async (name) => {
    const { bmc, call } = await vendorBmc(PROFILES[name]);
    await call((driver) => driver.setBoot('network', 'bios'));
    expect([bmc.chassis.once, bmc.mode]).toEqual(['network', 'UEFI']);
  });

  test('is not dropped because the BMC is busy', async () => {
    const { bmc, box, call } = await vendorBmc(PROFILES.ilo5);
    box.isOn = bmc.isInPost = true;
    await expect(call((driver) => driver.setBoot('network', 'bios'))).rejects.toMatchObject({
      trouble: 'busy',
      details: { needsOff: true },
    });
  });

  test('is not blamed when the override is refused without it too', async () => {
    const { bmc, call } = await vendorBmc(PROFILES.oldIlo5);
    bmc.intercept = async (request, answer) =>
      request.body.Boot && !request.body.Boot.BootSourceOverrideMode
        ? redfishError(403, 'InsufficientPrivilege')
        : answer(request);
    await expect(call((driver) => driver.setBoot('network', 'uefi'))).rejects.toThrow('InsufficientPrivilege');
  });
});

describe("Dell's import", () => {
  async function withDisc(profile = PROFILES.oldIdrac9, instead?: (body: object) => object | undefined) {
    const { bmc, call } = await vendorBmc(profile);
    bmc.chassis.disc = { url: ISO, path: 'copy' };
    const imports: object[] = [];
    bmc.intercept = async (request, answer) =>
      (request.body.ImportBuffer && imports.push(request.body) && instead?.(request.body)) || answer(request);
    return { bmc, call, imports, bootCd: (more?: object) => call((driver) => driver.setBoot('cd', 'uefi'), more) };
  }

  test('is not used where the standard override works, nor for a physical disc', async () => {
    const [modern, old] = [await withDisc(PROFILES.idrac9), await withDisc()];
    old.bmc.chassis.disc = undefined;
    for (const { bootCd } of [modern, old]) await bootCd();
    expect([modern.imports, old.imports]).toEqual([[], []]);
  });

  test('is awaited for longer than one request', async () => {
    const { bmc, bootCd } = await withDisc({ ...PROFILES.oldIdrac9, taskMs: 1300 });
    await bootCd({ timeoutMs: 1000 });
    expect(bmc.chassis.once).toBe('cd');
  });

  test('can be undone', async () => {
    const { bmc, call, bootCd } = await withDisc();
    await bootCd();
    await call((driver) => driver.clearBoot());
    expect(bmc.chassis.once).toBeUndefined();
  });

  test('names its target as a text if a list is refused', async () => {
    const { bmc, bootCd } = await withDisc(PROFILES.idrac8, ({ ShareParameters }) =>
      Array.isArray(ShareParameters.Target) ? redfishError(400, 'PropertyValueTypeError') : undefined,
    );
    await bootCd();
    expect(bmc.chassis.once).toBe('cd');
  });

  const ended = (task: object) => ({ status: 202, headers: { location: '/task' }, body: task });
  test.each([
    ['it names no task', { status: 202 }, 'busy', 'has not ended'],
    ['another is running', redfishError(400, 'IDRAC.2.8.RAC0679'), 'busy', 'RAC0679'],
    ['other settings are pending', redfishError(400, 'IDRAC.2.8.LC068'), 'refused', 'clear its job queue'],
    ['it ends with errors', ended({ TaskState: 'Completed', TaskStatus: 'Critical' }), 'refused', 'ended as Critical'],
  ])('is no success if %s', async (_, response, trouble, words) => {
    const { bootCd } = await withDisc(undefined, () => response);
    await expect(bootCd()).rejects.toMatchObject({ trouble, message: expect.stringContaining(words) });
  });

  test('that changes nothing is a success', async () => {
    const Messages = [{ Message: 'No changes were applied.' }];
    const { bootCd, imports } = await withDisc(undefined, () => ended({ TaskState: 'Exception', Messages }));
    await bootCd();
    expect(imports).toHaveLength(1);
  });
});

test('an image that a BMC cannot read is reported, and not the drives that take none', async () => {
  for (const profile of [PROFILES.xcc, PROFILES.supermicro]) {
    const { bmc, call } = await vendorBmc(profile);
    bmc.download = () => Promise.reject(new Error('no route'));
    await expect(call((driver) => driver.insertMedia(ISO))).rejects.toThrow(`cannot read ${ISO}`);
  }
});

test.each([
  [[], 'does not say where to send it'],
  [['/redfish/v1/AccountService/Accounts/2'], 'names the account of root'],
])('a demand for a new password that names %j changes none', async (args, words) => {
  const { bmc, call } = await vendorBmc(PROFILES.ilo5);
  const authorization = `Basic ${btoa(`root:${login.password}`)}`;
  bmc.intercept = async (request, answer) =>
    request.path.endsWith('/AccountService')
      ? redfishError(403, 'PasswordChangeRequired', undefined, args)
      : answer({ ...request, headers: { authorization } });
  await expect(call((driver) => driver.setPassword('A-new-one-42'), { username: 'other' })).rejects.toThrow(words);
  expect(bmc.login.password).toBe(login.password);
});

test.each(['xcc', 'supermicro', 'gb200'])('the account is found if the demand names none (%s)', async (name) => {
  const { bmc, call } = await vendorBmc(PROFILES[name]);
  bmc.mustChangePassword = true;
  bmc.intercept = async (request, answer) => {
    const response = await answer(request);
    return response.status === 403 ? redfishError(403, 'PasswordChangeRequired') : response;
  };
  await call((driver) => driver.setPassword('A-new-one-42'));
  expect(bmc.login.password).toBe('A-new-one-42');
});

test('a new password is taken by a BMC that shows no ETag until it has one, and demands an If-Match', async () => {
  const { bmc, call } = await vendorBmc(PROFILES.dgxH100);
  bmc.mustChangePassword = true;
  bmc.intercept = (request, answer) =>
    answer(request.method === 'GET' ? { ...request, path: request.path.replace(/\/2$/, '') } : request);
  await call((driver) => driver.setPassword('A-new-one-42'));
  expect(bmc.login.password).toBe('A-new-one-42');
});

test("OpenStack's sushy logs in to each profile, inserts a disc, netboots it and logs out", async () => {
  // Debian's sushy knows neither AMI's SD resource, nor that iLO 4 refuses Inserted.
  const names = Object.keys(PROFILES).filter((name) => name !== 'dgxH100' && name !== 'ilo4');
  const machines = await Promise.all(names.map((name) => vendorBmc({ ...PROFILES[name], taskMs: undefined })));
  const script = `
import sys, sushy
from sushy.resources.manager.virtual_media import VirtualMediaCollection
for url in sys.argv[2:]:
    auth = sushy.auth.SessionAuth('root', sys.argv[1])
    root = sushy.Sushy(url, auth=auth)
    system = root.get_system(root.get_system_collection().members_identities[0])
    holder = system if 'VirtualMedia' in system.json else system.managers[0]
    drives = VirtualMediaCollection(root._conn, holder.json['VirtualMedia']['@odata.id'])
    cds = [each for each in drives.get_members() if sushy.VIRTUAL_MEDIA_CD in each.media_types]
    next(each for each in cds if not each.identity.startswith('RDOC')).insert_media('${ISO}')
    system.set_system_boot_options(sushy.BOOT_SOURCE_TARGET_PXE, sushy.BOOT_SOURCE_ENABLED_ONCE)
    system.reset_system(sushy.RESET_ON)
    auth.close()`;
  const urls = machines.map(({ bmc }) => `${bmc.address.replace('redfish+', '')}/redfish/v1`);
  await promisify(execFile)('/usr/bin/python3', ['-c', script, login.password, ...urls], { env: {} });
  const seen = machines.map(({ box, bmc }, at) => [
    names[at],
    box.boots,
    bmc.chassis.disc?.url,
    bmc.logins.sessions.size,
  ]);
  expect(seen).toEqual(names.map((name) => [name, ['network'], ISO, 0]));
});
