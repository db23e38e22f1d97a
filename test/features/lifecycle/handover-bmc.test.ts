import { afterAll, beforeAll, describe, type TestContext, test } from 'vitest';
import { type RedfishSimulator, SYSTEM } from '../../../src/apps/lab/bmc/redfish.ts';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { login, redfish } from '../bmc/support.ts';
import { addNode, QUICK } from './site.ts';
import { hardware, installed, statusOf } from './support.ts';
import { diskFile, ends, eventText, reaches, team } from './teams.ts';

let server: TestServer;
let red: Awaited<ReturnType<typeof team>>;
beforeAll(async () => {
  server = await TestServer.start({ args: QUICK });
  red = await team(server, 'red');
});
afterAll(() => server.stop());

function addAccountService(bmc: RedfishSimulator) {
  const link = { '@odata.id': '/account' };
  bmc.intercept = async (request, answer) => {
    const response = await answer({
      ...request,
      path: request.path.replace(/Systems\/sled-\d$/, SYSTEM.split('v1/')[1]),
    });
    if (request.path === '/redfish/v1/') Object.assign(response.body, { AccountService: link });
    if (response.status !== 404) return response;
    if (request.method === 'PATCH') bmc.login.password = request.body.Password;
    return { status: 200, body: { Accounts: link, Members: [link], UserName: login.username } };
  };
}

/** A machine that the operator `red` has claimed, with its agent running. */
async function claimed({ onTestFinished }: TestContext, name: string, on = server, by = red) {
  const node = await addNode(on, name, { power: 'on' });
  addAccountService(node.bmc);
  onTestFinished(() => node.close());
  node.startAgent();
  await on.ok('POST', `/hardware/${name}/accept`, { wipe: false, labels: { name } });
  await by.ok('POST', '/claims', { metadata: { name }, spec: { selector: { name } } });
  return node;
}

const release = (name: string, by = red) => by.ok('DELETE', `/claims/${name}?confirm=true`);
const change = (name: string, by: Pick<TestServer, 'ok'> = red, password = 'known-to-Red-1') =>
  by.ok('POST', `/hardware/${name}/change-bmc-password`, { password });
const check = async (name: string, on = server) => (await on.ok('POST', `/hardware/${name}/check-bmc`, {})).result;

async function withBmc(by: Pick<TestServer, 'ok'>, name: string, bmc: object) {
  const { metadata, spec } = await server.ok('GET', `/hardware/${name}`);
  await by.ok('PUT', `/hardware/${name}`, { metadata, spec: { ...spec, bmc: { ...spec.bmc, ...bmc } } });
}

async function fromSecret(name: string) {
  await server.apply([{ kind: 'Secret', metadata: { name }, spec: { data: { bmc: login.password } } }]);
  await withBmc(server, name, { password: { secret: name, key: 'bmc' } });
}

async function work(by: Pick<TestServer, 'ok'>, name: string, actions: object[] = [{ name: 'a', uses: 'noop' }]) {
  await server.apply([template(name, actions)]);
  await by.ok('POST', '/workflows', { metadata: { name }, spec: { template: name, hardware: name, reinstall: true } });
  await ends(server, name);
}

const account = (username: string) => ({
  name: username,
  uses: 'bmc-user',
  with: { username, password: 'known-to-Red-1' },
});
type Node = Awaited<ReturnType<typeof claimed>>;

const theirs: Record<string, (node: Node) => Promise<unknown>> = {
  changed: ({ name }) => change(name),
  set({ name, bmc }) {
    bmc.login.password = 'known-to-Red-1';
    return red.ok('POST', `/hardware/${name}/set-bmc`, { password: bmc.login.password });
  },
  applied({ name, bmc }) {
    bmc.login.password = 'known-to-Red-1';
    return withBmc(red, name, { password: bmc.login.password });
  },
  'in-a-secret': ({ name }) => fromSecret(name).then(() => work(red, name)),
};

const sites: Record<string, (node: Node) => Promise<unknown>> = {
  untouched: ({ name }) => work(red, name),
  'set-by-admin': ({ name }) => change(name).then(() => change(name, server, 'only-Admins-2')),
  'secret-out-of-reach': ({ name }) => fromSecret(name).then(() => work(server, name)),
};

describe.concurrent('at a release', () => {
  test.for(Object.keys(theirs))('a password that the owner knew (%s) is changed first', async (name, t) => {
    const node = await claimed(t, name);
    await theirs[name](node);
    const known = node.bmc.login.password;
    await release(name);
    await reaches(server, name, 'available');
    t.expect(node.bmc.login.password).not.toBe(known);
    t.expect(await check(name)).toBe('ok');
    const events = await eventText(server, name);
    t.expect(events).toMatch(/new random password, because.*wiped/s);
    t.expect(events).not.toContain(node.bmc.login.password);
  });

  test.for(Object.keys(sites))("the site's password (%s) stays", async (name, t) => {
    const node = await claimed(t, name);
    await sites[name](node);
    const { password } = node.bmc.login;
    await release(name);
    await reaches(server, name, 'available');
    t.expect(node.bmc.login.password).toBe(password);
  });

  test.for([
    ['red', true],
    ['blue', false],
  ])('a password that %s set before red claimed the machine is changed: %s', async ([setter, isChanged], t) => {
    const name = `before-${setter}`;
    const node = await addNode(server, name, { power: 'on' });
    addAccountService(node.bmc);
    t.onTestFinished(() => node.close());
    node.startAgent();
    await server.ok('POST', `/hardware/${name}/accept`, { wipe: false, labels: { name } });
    await change(name, setter === 'red' ? red : await team(server, 'blue'));
    await red.ok('POST', '/claims', { metadata: { name }, spec: { selector: { name } } });
    await release(name);
    await reaches(server, name, 'available');
    t.expect(node.bmc.login.password !== 'known-to-Red-1').toBe(isChanged);
  });

  test('the question says that a password from a Secret will be replaced', async (t) => {
    await server.apply([hardware('asked', { bmc: { address: 'ipmi://127.0.0.1:9' } }, {}, { installed })]);
    await fromSecret('asked');
    await red.ok('POST', '/workflows', {
      metadata: { name: 'asked' },
      spec: { template: 'hello', hardware: 'asked', reinstall: true },
    });
    await red.ok('POST', '/workflows/asked/cancel');
    t.expect((await red.cli('hardware', 'release', 'asked')).stderr).toContain('its BMC gets a new random password');
  });

  test('a password that cannot be changed holds the machine, until Ingot has a working one', async (t) => {
    const node = await claimed(t, 'locked-out');
    await red.ok('POST', '/hardware/locked-out/set-bmc', { password: login.password });
    node.onWipe = () => {
      node.bmc.login.password = 'changed-in-Band-3';
    };
    await release('locked-out');
    const { wipe } = await reaches(server, 'locked-out', 'quarantined');
    t.expect(wipe.message).toMatch(/last owner could know is not changed.*set-bmc locked-out.*trust-bmc locked-out/);
    await red.ok('POST', '/hardware/locked-out/set-bmc', { password: 'changed-in-Band-3' });
    await reaches(server, 'locked-out', 'available');
    t.expect(node.bmc.login.password).not.toBe('changed-in-Band-3');
    t.expect(node.ran.filter((action) => action.startsWith('wipe'))).toHaveLength(1);
  });

  test('a BMC that takes the password and falls silent keeps a working one, also across a restart', async (t) => {
    const own = await TestServer.start({ args: QUICK });
    t.onTestFinished(() => own.stop());
    const owner = await team(own, 'red');
    const node = await claimed(t, 'silent', own, owner);
    await change('silent', owner);
    node.bmc.server.on('request', (request) => {
      if (node.bmc.login.password !== 'known-to-Red-1' && isSilent) request.socket.destroy();
    });
    let isSilent = true;
    await release('silent', owner);
    t.expect((await reaches(own, 'silent', 'quarantined')).wipe.message).toContain('Ingot keeps trying');
    await own.process.kill();
    isSilent = false;
    await own.restart();
    await t.expect.poll(async () => (await statusOf(own, 'silent')).phase).toBe('available');
    t.expect(await check('silent', own)).toBe('ok');
  });

  test('systems that share a login and are released together end with one working password', async (t) => {
    const bmc = await redfish();
    t.onTestFinished(() => bmc.close());
    addAccountService(bmc);
    const sleds = ['sled-1', 'sled-2', 'sled-3'];
    const address = (name: string) => `${bmc.address}/redfish/v1/Systems/${name}`;
    await server.apply(
      sleds.map((name) => hardware(name, { bmc: { address: address(name), ...login } }, {}, { installed })),
    );
    const agents = await Promise.all(sleds.map((name) => server.startAgent(name, [diskFile(server, name).flag])));
    for (const agent of agents) await agent.said(/connected to/);
    t.expect((await change('sled-1')).result).toBe('ok');
    await red.ok('POST', '/hardware/release', { hardware: sleds, confirm: true });
    for (const name of sleds) await t.expect.poll(async () => (await statusOf(server, name)).phase).toBe('available');
    t.expect(bmc.login.password).not.toBe('known-to-Red-1');
    for (const name of sleds) t.expect(await check(name)).toBe('ok');
  });

  test('an account that the owner made gets a random password in-band, and a second needs an admin', async (t) => {
    const node = await claimed(t, 'accounts');
    await work(red, 'accounts', [account('first'), account('second')]);
    await release('accounts');
    const { wipe } = await reaches(server, 'accounts', 'quarantined');
    t.expect(node.accounts.first).toMatch(/^(?!known).{16}$/);
    t.expect(wipe.message).toContain('accounts that its last owner made: second');
    t.expect((await red.cli('hardware', 'trust-bmc', 'accounts')).stderr).toContain('takes the role admin');
    t.expect((await server.cli(['hardware', 'trust-bmc', 'accounts'])).code).toBe(0);
    await reaches(server, 'accounts', 'available');
  });
});
