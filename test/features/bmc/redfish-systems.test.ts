import { describe, expect, test } from 'vitest';
import { PLAIN, PROFILES } from '../../../src/apps/lab/bmc/redfish/profiles.ts';
import { link } from '../../../src/apps/lab/bmc/redfish/protocol.ts';
import { redfishError, SYSTEM } from '../../../src/apps/lab/bmc/redfish.ts';
import { vendorBmc } from './vendor-bmc.ts';

const SYSTEMS = '/redfish/v1/Systems';
const SLED = `${SYSTEMS}/sled-2`;
const DOWN = redfishError(503, 'ServiceTemporarilyUnavailable');
const page = (members: string[], next?: string, key = 'Members@odata.nextLink') => ({
  status: 200,
  body: { Members: members.map(link), [key]: next },
});

/** A BMC with these answers besides its own. SLED is a second host, unless it is given. */
async function serving(answers: Record<string, object>) {
  const machine = await vendorBmc(PLAIN);
  machine.bmc.intercept = async (request, answer) => {
    if (answers[request.path]) return answers[request.path];
    const response = await answer({ ...request, path: request.path.replace(SLED, SYSTEM) });
    return { ...response, body: { ...response.body, EthernetInterfaces: link('/ports') } };
  };
  return machine;
}

describe('a system that does not answer', () => {
  test('hides no host if it is a GPU baseboard', async () => {
    const { bmc, power } = await vendorBmc(PROFILES.dgxH100);
    const url = `${bmc.address.replace('redfish+', '')}${SYSTEMS}/HGX_Baseboard_0`;
    const authorization = `Basic ${btoa(`root:${bmc.login.password}`)}`;
    expect((await fetch(url, { headers: { authorization } })).status).toBe(503);
    expect(await power()).toBe('off');
  });

  test('is not replaced by a baseboard, even one that can be reset', async () => {
    const baseboard = `${SYSTEMS}/HGX_Baseboard_0`;
    const body = { PowerState: 'On', Boot: {}, Actions: { '#ComputerSystem.Reset': { target: '/reset' } } };
    const { power } = await serving({
      [SYSTEMS]: page([baseboard, SYSTEM]),
      [SYSTEM]: DOWN,
      [baseboard]: { status: 200, body },
    });
    await expect(power()).rejects.toMatchObject({ trouble: 'busy' });
  });

  const chassis = (MACAddress: string) =>
    serving({
      [SYSTEMS]: page([SLED, SYSTEM]),
      [SLED]: DOWN,
      '/ports': page(['/ports/1']),
      '/ports/1': { status: 200, body: { MACAddress } },
    });

  test('may be the machine, so its neighbour is left alone', async () => {
    const { bmc, call } = await chassis('52:54:00:99:99:99');
    await expect(call((driver) => driver.setPower('on'))).rejects.toMatchObject({
      trouble: 'busy',
      message: expect.stringMatching(/not clear which.*spec\.bmc\.address.*sled-2 was answered with HTTP 503/),
    });
    expect(bmc.chassis.commands).toEqual([]);
  });

  test("is not the machine if another has the machine's MAC", async () => {
    expect(await (await chassis('52-54-00-12-34-56')).power()).toBe('off');
  });

  test('is not taken for the machine when it answers after the machine was pulled', async () => {
    const answers = {
      [SYSTEMS]: page([SLED, SYSTEM]),
      [SLED]: DOWN,
      '/ports': page(['/ports/1']),
      '/ports/1': { status: 200, body: { MACAddress: '52:54:00:12:34:56' } },
    };
    const { bmc, call, power } = await serving(answers);
    await power();
    Object.assign(answers, {
      [SYSTEMS]: page([SLED]),
      [SLED]: undefined,
      [SYSTEM]: redfishError(404, 'ResourceNotFound'),
    });
    answers['/ports/1'].body.MACAddress = '52:54:00:99:99:99';
    await expect(call((driver) => driver.setPower('on'))).rejects.toThrow('sled-2 is another machine');
    expect(bmc.chassis.commands).toEqual([]);
  });
});

describe('pages', () => {
  test.each([
    [`${SYSTEMS}?$skip=1`, 'Members@odata.nextLink'],
    ['?$skip=1', 'Members@odata.nextLink'],
    [`https://bmc.invalid${SYSTEMS}?$skip=1`, 'Members@odata.nextLink'],
    [`${SYSTEMS}?$skip=1`, '@odata.nextLink'],
  ])('a second host is noticed behind the link %s in %s', async (next, key) => {
    const { power } = await serving({ [SYSTEMS]: page([SYSTEM], next, key), [`${SYSTEMS}?$skip=1`]: page([SLED]) });
    await expect(power()).rejects.toThrow('it has 2 systems');
  });

  test('end at an empty one', async () => {
    const { power } = await serving({ [SYSTEMS]: page([SYSTEM], '/more'), '/more': page([], '/more') });
    expect(await power()).toBe('off');
  });

  test('that go round are an error', async () => {
    const { power } = await serving({ [SYSTEMS]: page([SYSTEM], SYSTEMS) });
    await expect(power()).rejects.toThrow('repeat themselves');
  });

  test('that never end are an error', async () => {
    const { bmc, power } = await vendorBmc(PLAIN);
    let members = 0;
    const fresh = () => Array.from({ length: 50 }, () => `${SYSTEMS}/${members++}`);
    bmc.intercept = async (request, answer) => (request.path === SYSTEMS ? page(fresh(), SYSTEMS) : answer(request));
    await expect(power()).rejects.toThrow(/more than 256 members.*spec\.bmc\.address/);
  });
});
