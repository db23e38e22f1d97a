import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { RedfishSimulator } from '../../src/apps/lab/bmc/redfish.ts';
import { Box, certificate, ipmi, login, redfish } from '../features/bmc/support.ts';
import { macFor } from '../support/records.ts';
import { TestServer } from '../support/server.ts';
import { rowsOf, type Terminal, terminal } from './cli.ts';

const nameOf = (index: number) => `srv-${String(index).padStart(3, '0')}`;
const [DEAD, WRONG, RENEWED, IPMI] = [
  [7, 207, 499],
  [9, 310, 498],
  [20, 470],
  [497, 498],
];

let server: TestServer;
let ingot: Terminal;
let bmcs: RedfishSimulator[];
let ipmis: Awaited<ReturnType<typeof ipmi>>[];
const dead = createServer((socket) => socket.destroy());
const commands = () => [...bmcs, ...ipmis].flatMap(({ chassis }) => chassis.commands);

beforeAll(async () => {
  server = await TestServer.start();
  ingot = terminal(server);
  const tls = certificate();
  bmcs = await Promise.all(Array.from({ length: 500 }, () => redfish(new Box(true), tls)));
  ipmis = await Promise.all(IPMI.map(() => ipmi(new Box(true))));
  await once(dead.listen(0, '127.0.0.1'), 'listening');
  const rows = bmcs.map((bmc, index) => {
    // Nothing listens at that port of another loopback address.
    const nowhere = `redfish://127.0.9.${DEAD.indexOf(index) + 1}:${(dead.address() as AddressInfo).port}`;
    const address = DEAD.includes(index) ? nowhere : (ipmis[IPMI.indexOf(index)]?.spec ?? bmc).address;
    const password = WRONG.includes(index) ? 'last-year' : login.password;
    return [nameOf(index), macFor(index), index < 460 ? 'production' : 'spare', address, login.username, password];
  });
  await ingot.save('fleet.csv', ['Name,MAC,Role,BMC IP,BMC user,BMC password', ...rows].join('\n'));
  await ingot.run('hardware push --file fleet.csv');
});
afterAll(async () => {
  await server?.stop();
  await Promise.all([dead, ...bmcs, ...ipmis].map((each) => each.close()));
});

describe('checking 500 BMCs', () => {
  test('one table tells the troubles apart, with those at its end', async () => {
    await ingot.run(`hardware check-bmc ${RENEWED.map(nameOf).join(' ')}`);
    for (const index of RENEWED) bmcs[index].server.setSecureContext(certificate());

    const { code, stdout, stderr } = await ingot.attempt('hardware check-bmc');
    const rows = rowsOf(stdout);
    const named = (result: string) => rows.filter((row) => row.result === result).map(({ name }) => name);
    expect(named('unreachable')).toEqual(DEAD.map(nameOf));
    expect(named('wrong-password')).toEqual(WRONG.map(nameOf));
    expect(named('certificate')).toEqual(RENEWED.map(nameOf));
    expect(rows.slice(0, 492).filter(({ result, power }) => result === 'ok' && power === 'on')).toHaveLength(492);
    expect([code, stderr]).toEqual([1, expect.stringContaining('2 certificate, 3 unreachable, 3 wrong-password')]);
    expect(commands()).toEqual([]);
  });

  test('asking again and again locks no account', async () => {
    const wrong = WRONG.map(nameOf).join(' ');
    for (let round = 0; round < 3; round++) expect((await ingot.attempt(`hardware check-bmc ${wrong}`)).code).toBe(1);
    expect(Math.max(...bmcs.map(({ badLogins }) => badLogins))).toBe(2);

    await ingot.save('password.txt', login.password);
    await ingot.run(`hardware set-bmc ${wrong} --password-file password.txt`);
    await ingot.run(`hardware check-bmc ${wrong}`);
    await ingot.run(`hardware check-bmc ${RENEWED.map(nameOf).join(' ')} --trust-certificate`);
  });
});

describe('adopting 460 servers in production', () => {
  const phases = async (as = ingot) => rowsOf(await as.run('hardware list')).map(({ phase }) => phase);
  const adopted = [...Array(460).fill('in-use (protected)'), ...Array(40).fill('registered')];

  test('all are protected, also after the sheet is imported again', async () => {
    await ingot.run('hardware adopt -l role=production');
    await ingot.run('hardware push --file fleet.csv');
    expect(await phases()).toEqual(adopted);
  });

  test('even an admin who confirms cannot reinstall, wipe or reset them', async () => {
    const lines = [
      'workflow create -t wipe -r srv-001',
      'rollout create all -t wipe -l role=production',
      'hardware wipe -l role=production',
      'hardware release srv-001',
      'hardware retire srv-001',
      'hardware power cycle srv-001',
      'hardware delete srv-001 --force',
    ];
    for (const line of lines)
      expect(await ingot.attempt(`${line} --yes`), line).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('protected'),
      });
  });

  test('the on-call token can look, and cannot wipe even a spare', async () => {
    const INGOT_TOKEN = (await ingot.run('token create on-call --role viewer')).trim();
    const onCall = terminal(server, { env: { INGOT_TOKEN } });
    expect(await phases(onCall)).toEqual(adopted);
    expect(await onCall.run('hardware get srv-001')).toMatch(/^Power +on /m);
    expect(await onCall.run('hardware events srv-001')).toContain('adopted');
    for (const line of ['hardware wipe srv-480', 'workflow create -t wipe -r srv-480', 'hardware unprotect srv-001'])
      expect((await onCall.attempt(`${line} --yes`)).stderr, line).toContain('has the role viewer');
  });

  test('none has been restarted', async () => {
    // The reconciler has had its turn once it has switched a spare.
    await ingot.run('hardware power off srv-480');
    expect(commands()).toEqual(['off']);
    expect(bmcs[480].chassis.commands).toEqual(['off']);
    expect((await ingot.json('workflow list')).items).toEqual([]);
  });
});
