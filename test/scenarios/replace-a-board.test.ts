import { expect, it, onTestFinished } from 'vitest';
import type { RedfishSimulator, Response } from '../../src/apps/lab/bmc/redfish.ts';
import { ipmi, login } from '../features/bmc/support.ts';
import { hardware } from '../support/records.ts';
import { digest } from '../worker-agent/disk/fixtures.ts';
import { startRack } from './rack.ts';

const ACCOUNTS = '/redfish/v1/AccountService/Accounts';

/** Gives a BMC two accounts. `change` stands for what it does with a new password for the second, which Ingot uses. */
function addAccounts(bmc: RedfishSimulator, change?: (password: string) => Response | undefined) {
  const link = (path: string) => ({ '@odata.id': path });
  const resources = {
    '/redfish/v1/AccountService': { Accounts: link(ACCOUNTS) },
    [ACCOUNTS]: { Members: [link(`${ACCOUNTS}/1`), link(`${ACCOUNTS}/2`)] },
    [`${ACCOUNTS}/1`]: { UserName: 'vendor' },
    [`${ACCOUNTS}/2`]: { UserName: login.username },
  };
  bmc.intercept = async (request, answer) => {
    const response = await answer(request);
    if (request.path === '/redfish/v1/')
      Object.assign(response.body, { AccountService: link('/redfish/v1/AccountService') });
    if (response.status !== 404) return response;
    if (request.method === 'GET') return { status: 200, body: resources[request.path] };
    if (request.path !== `${ACCOUNTS}/2`) return response;
    if (!change) bmc.login.password = request.body.Password;
    return change?.(request.body.Password) ?? { status: 204 };
  };
}

it('takes a new board with the same name, address, history and system', async () => {
  const { machines, ingot, json, save, install } = await startRack(1);
  await install('old');
  const [machine] = machines;
  const [before, events] = [await json('hardware get node-001'), await ingot('hardware events node-001')];
  const [oldMac, disk] = [machine.mac, digest(machine.systemDisk)];

  machine.mac = '52:54:00:aa:bb:cc';
  await save('node.yaml', (await ingot('hardware get node-001 -o yaml')).replaceAll(oldMac, machine.mac));
  await ingot('apply -f node.yaml');
  await machine.restart();

  const after = await json('hardware ip 192.0.2.11');
  expect(after.metadata).toMatchObject({ name: 'node-001', id: before.metadata.id });
  expect(after.spec.interfaces).toEqual([{ mac: machine.mac, address: '192.0.2.11/24' }]);
  expect(after.status.installed).toEqual(before.status.installed);
  const words = (text: string) => text.replace(/ +/g, ' ');
  expect(words(await ingot('hardware events node-001'))).toContain(words(events));
  expect((await json('workflow list --hardware node-001')).items).toHaveLength(1);
  expect([machine.boots, digest(machine.systemDisk)]).toEqual([['agent', 'disk', 'disk'], disk]);
  expect(await ingot('hardware check-bmc node-001')).toMatch(/ ok /);

  await ingot('workflow create -t hello -r node-001 --yes');
  await expect.poll(() => machine.boots.at(-1)).toBe('agent');
  expect(await machine.script(oldMac)).toContain('no Hardware record has this MAC');
});

it("changes the password on a rack's BMCs, and stores it only where it works", async () => {
  const { server, machines, ingot, attempt, json, save } = await startRack(5);
  const [plain, mute, strict, forgetful, stranger] = machines.map(({ bmc }) => bmc);
  const lan = await ipmi();
  onTestFinished(() => lan.close());
  await server.apply([
    hardware('node-ipmi', { interfaces: [{ mac: '52:54:00:aa:00:01' }], bmc: lan.spec }, { rack: 'r1' }),
  ]);
  const password = 'Fresh-Pw-4417';
  await save('new.txt', `${password}\n`);
  for (const bmc of [plain, stranger]) addAccounts(bmc);
  addAccounts(mute, (given) => {
    mute.login.password = given;
    throw new Error('the answer is lost');
  });
  addAccounts(strict, (given) => ({ status: 400, body: { error: { message: `${given} is too weak` } } }));
  addAccounts(forgetful, () => undefined);
  stranger.login.password = 'unknown to Ingot';
  const results = ({ stdout }) => JSON.parse(stdout).items.map(({ result }) => result);

  const change = 'hardware change-bmc-password -l rack=r1 --password-file new.txt -o json';
  const first = await attempt(change);
  expect(results(first)).toEqual(['ok', 'ok', 'refused', 'not-applied', 'wrong-password', 'ok']);
  expect(first).toMatchObject({ code: 1, stdout: expect.stringContaining('*** is too weak') });
  expect(results(await attempt('hardware check-bmc -o json'))).toEqual([
    'ok',
    'ok',
    'ok',
    'ok',
    'wrong-password',
    'ok',
  ]);

  // As after a change that a crash cut short, one has the new password already.
  addAccounts(strict);
  forgetful.login.password = password;
  expect(results(await attempt(change))).toEqual(['ok', 'ok', 'ok', 'ok', 'wrong-password', 'ok']);
  expect([plain, mute, strict, forgetful].map((bmc) => bmc.login.password)).toEqual(Array(4).fill(password));
  expect(stranger.badLogins).toBe(2);

  await save('old.txt', login.password);
  await ingot('hardware set-bmc node-ipmi --password-file old.txt');
  expect((await attempt('hardware check-bmc node-ipmi')).stdout).toContain('wrong-password');
  expect([...machines.map(({ bmc }) => bmc), lan].flatMap(({ chassis }) => chassis.commands)).toEqual([]);
  expect(JSON.stringify([await json('audit'), await json('export'), server.process.printed])).not.toContain(password);
});
