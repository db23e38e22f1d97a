import { expect, it, onTestFinished } from 'vitest';
import { resource } from '../../integrations/tinkerbell/support.ts';
import { bmcWithAccount, storedSecret, useSite } from './site.ts';

const site = useSite();
const secret = (name: string, data: object) => ({
  apiVersion: 'ingot/v1',
  kind: 'Secret',
  metadata: { name },
  spec: { data },
});

const formats = {
  'a file': ({ file, macs }, bmc) => file({ interfaces: [{ mac: macs[0] }], bmc }),
  'a spreadsheet': ({ name, macs }, { address, username, password }) =>
    `name,mac,bmc,bmc user,bmc password\n${[name, macs[0], address, username, password]}`,
};

it.each(Object.entries(formats))(
  '%s does not put back a password that was changed, and sets a new one',
  async (_, write) => {
    const bmc = await bmcWithAccount();
    onTestFinished(() => bmc.close());
    const machine = site.machine();
    const first = write(machine, { address: bmc.address, ...bmc.login });
    await site.apply(first);
    await machine.act('change-bmc-password', { password: 'changed-by-ingot' });

    const { items, warnings } = await site.server.ok('POST', '/apply', first);
    expect(items).toMatchObject([{ result: 'unchanged' }]);
    expect(warnings).toMatchObject([{ message: expect.stringContaining(`spec.bmc.password of ${machine.name}`) }]);
    expect([await machine.password(), bmc.login.password]).toEqual(['changed-by-ingot', 'changed-by-ingot']);

    expect(await site.apply(write(machine, { address: bmc.address, username: 'admin', password: 'new' }))).toBe(
      'updated',
    );
    expect(await machine.password()).toBe('new');
    expect(await site.apply(first)).toBe('updated');
  },
);

it('a spreadsheet of other columns leaves the label, the BMC, its password and the chosen disk', async () => {
  const bmc = await bmcWithAccount();
  onTestFinished(() => bmc.close());
  const machine = site.machine();
  await site.apply(formats['a spreadsheet'](machine, { address: bmc.address, ...bmc.login }));
  await machine.act('label', { set: { team: 'a' } });
  await machine.act('accept', { wipe: false, disk: { serial: 'S1' } });
  await machine.act('change-bmc-password', { password: 'changed-by-ingot' });
  const before = await machine.spec();

  await site.apply(`name,mac,rack\n${machine.name},${machine.macs[0]},r1`);
  expect(await machine.labels()).toEqual({ team: 'a', rack: 'r1' });
  expect([await machine.spec(), await machine.password()]).toEqual([before, 'changed-by-ingot']);
});

it("Tinkerbell's Secret does not put back a password that was changed, and sets a new one", async () => {
  const { name, macs, bmc, act, password } = site.machine();
  const login = (password: string) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name },
    stringData: { username: 'admin', password },
  });
  const others = [
    resource('Hardware', name, { bmcRef: { kind: 'Machine', name }, interfaces: [{ dhcp: { mac: macs[0] } }] }),
    resource('Machine', name, { connection: { host: bmc, authSecretRef: { name } } }),
  ];
  for (const given of ['first', 'second']) {
    await site.apply(given === 'first' ? [...others, login(given)] : login(given));
    expect(await password()).toBe(given);
    await act('set-bmc', { password: `after-${given}` });
    expect(await site.apply([...others, login(given)])).toBe('unchanged,unchanged,unchanged');
    expect(await password()).toBe(`after-${given}`);
  }
});

it('keeps a changed user name with its password, whichever file has the old login', async () => {
  const machine = site.machine();
  const login = { address: `ipmi://${machine.bmc}`, username: 'admin', password: 'factory' };
  await site.apply(formats['a spreadsheet'](machine, login));
  await machine.act('set-bmc', { username: 'ops', password: 'own' });
  for (const write of Object.values(formats)) expect(await site.apply(write(machine, login))).toBe('unchanged');
  await site.apply(formats['a file'](machine, { ...login, username: 'root' }));
  expect([(await machine.spec()).bmc.username, await machine.password()]).toEqual(['root', 'own']);
});

it('does not put back a reference to a Secret in place of a changed password', async () => {
  const machine = site.machine();
  const bmc = { address: `ipmi://${machine.bmc}`, password: { secret: 'shared', key: 'bmc' } };
  const files = [secret('shared', { bmc: 'factory' }), formats['a file'](machine, bmc)];
  await site.apply(files);
  await machine.act('set-bmc', { password: 'own' });
  expect([await site.apply(files), await machine.password()]).toEqual(['unchanged,unchanged', 'own']);
});

it('removes a BMC that is taken out of the file, unless its password was changed', async () => {
  const machine = site.machine();
  const bmc = { address: `ipmi://${machine.bmc}`, username: 'admin', password: 'factory' };
  const [whole, bare] = [bmc, undefined].map((each) => formats['a file'](machine, each));
  await site.apply(whole);
  await site.apply(bare);
  expect([(await machine.spec()).bmc, await machine.password()]).toEqual([undefined, undefined]);
  await site.apply(whole);
  await machine.act('set-bmc', { password: 'own' });
  const { items, warnings } = await site.server.ok('POST', '/apply', bare);
  expect([items, warnings]).toMatchObject([[{ result: 'unchanged' }], [{ field: 'spec.bmc' }]]);
});

it("keeps a Secret's keys and values that were set with a command, and removes its own", async () => {
  const stored = (key: string) => storedSecret(site.server, 'secrets', 'site', `data.${key}`);
  await site.apply(secret('site', { a: 'file-a', b: 'file-b', c: 'file-c' }));
  await site.server.cli(['secret', 'set', 'site', 'a=command-a', 'd=command-d']);
  await site.apply(secret('site', { a: 'file-a', b: 'newer-b' }));
  expect(await Promise.all([...'abcd'].map(stored))).toEqual(['command-a', 'newer-b', undefined, 'command-d']);
  await site.server.cli(['secret', 'set', 'site', 'a=file-a']);
  await site.apply(secret('site', { a: 'file-a', d: null }));
  expect(await Promise.all([...'abcd'].map(stored))).toEqual(['file-a', undefined, undefined, undefined]);
});

it('remembers no secret in clear, and goes on remembering under a new key', async () => {
  const { file, macs, bmc, act } = site.machine();
  const document = file({
    interfaces: [{ mac: macs[0] }],
    bmc: { address: `ipmi://${bmc}`, password: 'marker-1' },
    tinkerbell: { spec: { userData: 'marker-2' } },
  });
  await site.apply([document, secret('marked', { key: 'marker-3' })]);
  const remembered = JSON.stringify(await site.server.sql('select * from applied'));
  expect(remembered).toContain(bmc);
  expect(remembered).not.toMatch(/marker-|digest/);
  await act('set-bmc', { password: 'own' });
  const { items } = await site.server.ok('POST', '/keys/rotate', {});
  expect(items.filter(({ values }) => values > 0)).toMatchObject([{ state: 'current' }]);
  expect(await site.apply(document)).toBe('unchanged');
});

it("a vendor's spreadsheet does not put back the factory password that set-bmc once gave", async () => {
  const machine = site.machine();
  const login = { address: `ipmi://${machine.bmc}`, username: 'admin', password: 'factory' };
  await site.apply(machine.file({ interfaces: [{ mac: machine.macs[0] }] }));
  await machine.act('set-bmc', login);
  await machine.act('set-bmc', { password: 'changed' });
  await site.apply(formats['a spreadsheet'](machine, login));
  expect(await machine.password()).toBe('changed');
});

it('a spreadsheet does not replace a discovered machine whose BMC has another password', async () => {
  const [found, listed] = [site.machine(), site.machine()];
  const login = { address: `ipmi://${found.bmc}`, username: 'admin', password: 'changed' };
  await site.apply({
    ...found.file({ interfaces: [{ mac: found.macs[0] }], bmc: login }),
    status: { standing: 'discovered' },
  });
  const sheet = formats['a spreadsheet']({ ...listed, macs: found.macs }, { ...login, password: 'factory' });
  await expect(site.apply(sheet)).rejects.toThrow(`register ${found.name} --name ${listed.name}`);
  expect(await found.password()).toBe('changed');
});
