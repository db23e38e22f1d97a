import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { hardware, installed, statusOf } from './support.ts';
import { diskFile, eventText, reaches } from './teams.ts';

const MARKER = 'join-token-of-the-last-owner';

/** A machine with two marked disks, whose agent has sent its inventory. */
async function marked(server: TestServer, name: string, status?: object) {
  await server.apply([hardware(name, {}, { name }, status)]);
  const disks = [diskFile(server, `${name}-a`), diskFile(server, `${name}-b`, '/dev/sdb')];
  for (const disk of disks) disk.mark(MARKER);
  const agent = await server.startAgent(
    name,
    disks.map(({ flag }) => flag),
  );
  await agent.said(/connected to/);
  return { disks, agent, readable: () => disks.map((disk) => disk.holds(MARKER)) };
}

describe('with the stock template', () => {
  let server: TestServer;
  beforeAll(async () => {
    server = await TestServer.start();
  });
  afterEach(() => server.stopClients());
  afterAll(() => server.stop());
  const ingot = (line: string) => server.cli(line.split(' '));

  const routes: Record<string, (name: string) => Promise<string>> = {
    accept: async (name) => `hardware accept ${name}`,
    async release(name) {
      await server.sql('update hardware set status = status || $2 where name = $1', [name, { installed }]);
      return `hardware release ${name}`;
    },
    async wipe(name) {
      await server.ok('POST', `/hardware/${name}/accept`, { wipe: false });
      return `hardware wipe ${name}`;
    },
    async claim(name) {
      await server.ok('POST', `/hardware/${name}/accept`, { wipe: false });
      await server.ok('POST', '/claims', { metadata: { name }, spec: { selector: { name } } });
      return `claim delete ${name}`;
    },
  };

  test.for(Object.keys(routes))('%s leaves nothing readable, and says so', async (route) => {
    const name = `full-${route}`;
    const { readable } = await marked(server, name);
    const command = await routes[route](name);
    const asked = await ingot(command);
    await ingot(`${command} --yes`);
    const { wipe } = await reaches(server, name, 'available');
    expect(readable()).toEqual([false, false]);
    expect(asked.stderr).toContain('full erase');
    expect(wipe).toMatchObject({ quick: false, result: 'full' });
    expect(await eventText(server, name)).toMatch(/to be wiped \(full erase\).*fully erased: \S+-a \(zero\)/s);
    expect((await ingot(`hardware get ${name}`)).stdout).toMatch(/Phase +available\n.*Last wipe +fully erased/s);
  });

  test.for(Object.keys(routes))('%s --quick leaves the data, and says so', async (route) => {
    const name = `fast-${route}`;
    const { readable } = await marked(server, name);
    const command = `${await routes[route](name)} --quick`;
    expect((await ingot(command)).stderr).toContain('quick wipe: the data stays readable');
    await ingot(`${command} --yes`);
    expect((await reaches(server, name, 'available')).wipe).toMatchObject({ quick: true, result: 'quick' });
    expect(readable()).toEqual([true, true]);
    expect((await ingot(`hardware list -l name=${name}`)).stdout).toContain('available (quick wipe only)');
    expect((await ingot(`hardware erasures ${name}`)).stdout).toMatch(/-a +cleared +quick .*data stays readable/);
    const { items } = await server.ok('GET', `/audit?name=${name}`);
    expect(items[0].options).toMatchObject({ quick: true });
  });

  test('a site default cannot make a wipe quick, and a full erase takes the place of a quick wipe', async () => {
    expect((await ingot('defaults set quick=true')).code).toBe(0);
    await server.apply([hardware('changed-mind')]);
    await ingot('hardware accept changed-mind --quick --yes');
    expect((await ingot('hardware wipe changed-mind --yes')).stdout).toContain('to be wiped (full erase)');
    expect((await ingot('hardware wipe changed-mind --quick --yes')).stdout).toContain('already (full erase)');
    const disk = diskFile(server, 'changed-mind');
    disk.mark(MARKER);
    await server.startAgent('changed-mind', [disk.flag]);
    await reaches(server, 'changed-mind', 'available');
    expect(disk.holds(MARKER)).toBe(false);
  });

  test('a machine that was accepted unwiped says so, until it is wiped', async () => {
    await marked(server, 'as-is');
    expect((await ingot('hardware accept as-is --no-wipe --quick')).stderr).toContain('not both');
    await ingot('hardware accept as-is --no-wipe');
    expect((await ingot('hardware list -l name=as-is')).stdout).toContain('available (not wiped)');
    expect((await ingot('hardware erasures as-is')).stdout).toMatch(/as-is-a +not-erased/);
    await ingot('hardware wipe as-is --yes');
    await reaches(server, 'as-is', 'available');
    expect((await ingot('hardware list -l name=as-is')).stdout).not.toContain('not wiped');
    expect((await ingot('hardware erasures as-is')).stdout).toMatch(/as-is-a +erased/);

    // What is written from here on is not erased, although nothing is installed.
    await server.ok('POST', '/workflows', { spec: { template: 'hello', hardware: 'as-is' } });
    expect((await ingot('hardware erasures as-is')).stdout).toMatch(/as-is-a +not-erased/);
  });

  test.for([[''], [' --quick']])('a disk that has gone from sight stops release%s', async ([flag]) => {
    const name = `lost${flag.trim()}`;
    const { agent, disks } = await marked(server, name, { installed });
    await agent.kill();
    await ingot(`hardware release ${name} --yes${flag}`);
    await server.startAgent(name, [disks[0].flag]);
    const { wipe } = await reaches(server, name, 'quarantined');
    expect(wipe.message).toContain(`no longer sees ${name}-b`);
    expect((await ingot(`hardware erasures ${name}`)).stdout).toMatch(/-b +failed/);
    await ingot(`hardware wipe ${name} --yes${flag}`);
    await reaches(server, name, 'available');
  });
});

describe("with a site's own template", () => {
  let server: TestServer;
  beforeAll(async () => {
    server = await TestServer.start({ args: ['--wipe-template', 'ours'] });
  });
  afterEach(() => server.stopClients());
  afterAll(() => server.stop());

  const cases = {
    quick: [
      { uses: 'wipe', with: { all: true, method: 'quick' } },
      'left the data on quick-a, quick-b',
      'quick wipe only',
    ],
    keep: [
      { uses: 'wipe', with: { all: true, method: 'zero', keep: [{ serial: 'keep-b' }] } },
      'did not erase keep-b',
      'not all disks wiped',
    ],
    none: [{ uses: 'noop' }, 'did not erase none-a, none-b', 'not all disks wiped'],
  } as const;

  test.for(Object.entries(cases))('%s passes only as a quick wipe', async ([name, [action, fault, caveat]]) => {
    await server.apply([template('ours', [{ name: 'erase', ...action }])]);
    await marked(server, name, { installed });
    await server.ok('POST', `/hardware/${name}/release`, { confirm: true });
    const { wipe } = await reaches(server, name, 'quarantined');
    expect(wipe.message).toContain(`the template ours ${fault}`);
    expect(wipe.message).toContain(`ingot hardware wipe ${name} --quick`);
    await server.ok('POST', `/hardware/${name}/wipe`, { confirm: true, quick: true });
    await reaches(server, name, 'available');
    expect((await server.cli(['hardware', 'get', name])).stdout).toContain(`available (${caveat})`);
  });

  test('one that erases fully counts as that, also when a quick wipe was asked for', async () => {
    await server.apply([template('ours', [{ name: 'erase', uses: 'wipe', with: { all: true, method: 'zero' } }])]);
    await marked(server, 'thorough');
    await server.ok('POST', '/hardware/thorough/accept', { confirm: true, quick: true });
    await reaches(server, 'thorough', 'available');
    expect((await statusOf(server, 'thorough')).wipe.result).toBe('full');
  });
});
