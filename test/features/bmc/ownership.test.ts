import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { SYSTEM } from '../../../src/apps/lab/bmc/redfish.ts';
import { TestServer } from '../../support/server.ts';
import { QUICK } from '../lifecycle/site.ts';
import { hardware, installed, inventory, setStatus } from '../lifecycle/support.ts';
import { Box, login, redfish } from './support.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK, env: { INGOT_BMC_ALLOW: '127.0.0.0/8,localhost' } });
});
afterAll(() => server.stop());

let count = 0;
const machine = (address: string, name = `m${++count}`) => hardware(name, { bmc: { address } });
const setBmc = (name: string, address: string) => server.ok('POST', `/hardware/${name}/set-bmc`, { address });

test.for([
  ['ipmi://192.0.2.1', 'ipmi://192.0.2.1:623'],
  ['ipmi://192.0.2.2', 'redfish://192.0.2.2'],
  ['ipmi://192.0.2.3/', 'REDFISH+HTTP://192.0.2.3:80/redfish/v1/Systems/1'],
  ['ipmi://192.0.2.4', 'ipmi://[::ffff:c000:204]'],
  ['ipmi://0300.0.2.5', 'ipmi://192.0.2.5'],
  ['ipmi://[2001:DB8:0:0::06]', 'redfish://[2001:db8::6]:443'],
  ['redfish://192.0.2.7/redfish/v1/Systems/Node1/', 'redfish://192.0.2.7/redfish/v1/systems/node%31'],
  ['ipmi://192.0.2.8', 'redfish://192.0.2.8:8443'],
  ['redfish://192.0.2.9:8443', 'ipmi://192.0.2.9'],
  ['ipmi://LocalHost:6238', 'ipmi://127.0.0.1:6238'],
  ['ipmi://127.0.0.1:6239', 'ipmi://localhost:6239'],
])('%s is the same BMC as %s', async ([first = '', second = '']) => {
  const [holder, other] = [machine(first), hardware(`m${++count}`)];
  await server.apply([holder, other]);
  const { name } = holder.metadata;
  await expect(server.apply([machine(second)])).rejects.toThrow(`belongs to ${name}`);
  await expect(setBmc(other.metadata.name, second)).rejects.toThrow(`belongs to ${name}`);
  expect((await server.ok('GET', `/hardware/${other.metadata.name}`)).spec.bmc).toBeUndefined();
});

test('systems, outlets and ports of one host are shared, and two machines can swap addresses', async () => {
  const shared = [
    ...['redfish://192.0.2.20/redfish/v1/Systems/1', 'redfish://192.0.2.20/redfish/v1/Systems/2'],
    ...['webhook+https://192.0.2.21/pdu', 'webhook+https://192.0.2.21/pdu', 'wol://192.0.2.255', 'wol://192.0.2.255'],
    ...['ipmi://192.0.2.22', 'ipmi://192.0.2.22:6230', 'ipmi://192.0.2.22:6231'],
  ];
  expect((await server.apply(shared.map((address) => machine(address)))).items).toHaveLength(shared.length);
  await server.apply([machine('ipmi://192.0.2.23', 'left'), machine('ipmi://192.0.2.24', 'right')]);
  await server.apply([machine('ipmi://192.0.2.24', 'left'), machine('ipmi://192.0.2.23', 'right')]);
});

test('of two in one file both are refused, and of two at once one', async () => {
  await expect(server.apply([machine('ipmi://192.0.2.30'), machine('redfish://192.0.2.30')])).rejects.toThrow(
    '2 problems',
  );
  const racers = await Promise.allSettled([1, 2, 3, 4].map(() => server.apply([machine('ipmi://192.0.2.31')])));
  expect(racers.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
});

test("the inventory is evidence, unless it is a stranger's or the operator has corrected it", async () => {
  const reporting = (address: string) => ({ inventory: inventory({ bmc: { address, mac: '' } }) });
  await server.apply([hardware('known'), hardware('stranger')]);
  await setStatus(server, 'known', reporting('192.0.2.40'));
  await setStatus(server, 'stranger', { ...reporting('192.0.2.41'), standing: 'discovered' });
  await expect(server.apply([machine('redfish://192.0.2.40')])).rejects.toThrow('belongs to known, whose inventory');
  await server.apply([machine('ipmi://192.0.2.41')]);
  await setBmc('known', 'ipmi://192.0.2.42');
  await server.apply([machine('redfish://192.0.2.40')]);
});

test('an export with a duplicate opens and can be edited, and no command goes to that BMC', async () => {
  const bmc = await redfish(new Box(true), undefined, undefined, '127.0.0.1');
  onTestFinished(() => bmc.close());
  const copy = { bmc: { address: bmc.address.replace('127.0.0.1', 'localhost'), ...login } };
  const { warnings } = await server.apply([
    hardware(
      'guarded',
      { bmc: { address: bmc.address, ...login }, protected: true },
      {},
      { phase: 'in-use', installed },
    ),
    hardware('copy', copy, {}, { phase: 'registered' }),
  ]);
  await server.apply([hardware('copy', copy, { rack: 'r1' })]);
  const { stderr } = await server.cli(['hardware', 'power', 'off', 'copy']);
  expect(bmc.chassis.commands).toEqual([]);
  expect(stderr).toContain('belongs to guarded');
  expect(warnings).toHaveLength(2);
  const changed = await server.ok('POST', '/hardware/copy/change-bmc-password', { password: 'another' });
  expect(changed).toMatchObject({ result: 'refused', message: expect.stringContaining('belongs to guarded') });
});

test('a password that is changed through one system is stored for the others behind that BMC', async () => {
  const bmc = await redfish();
  onTestFinished(() => bmc.close());
  const link = { '@odata.id': '/account' };
  const accounts = { AccountService: link, Accounts: link, Members: [link], UserName: login.username };
  bmc.intercept = async (request, answer) => {
    if (request.path.includes('/Systems/')) return answer({ ...request, path: SYSTEM });
    if (request.method === 'PATCH') bmc.login.password = (request.body as { Password: string }).Password;
    return { status: 200, body: accounts };
  };
  const sled = (name: string) =>
    hardware(name, { bmc: { address: `${bmc.address}/redfish/v1/Systems/${name}`, ...login } });
  await server.apply([sled('sled-1'), sled('sled-2')]);
  const changed = await server.ok('POST', '/hardware/sled-1/change-bmc-password', { password: 'another' });
  expect([changed.result, (await server.ok('POST', '/hardware/sled-2/check-bmc', {})).result]).toEqual(['ok', 'ok']);
});
