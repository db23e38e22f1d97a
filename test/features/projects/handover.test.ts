import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { Engine } from '../../../src/features/workflows/engine.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { defaultKeyFile } from '../../../src/platform/secrets/key-file.ts';
import { Keyring } from '../../../src/platform/secrets/keyring.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { hardware, script, template } from '../../support/records.ts';
import type { TestServer } from '../../support/server.ts';
import { reaches, record } from '../jobs/support.ts';
import { claim, Fleet, type Machine, release } from './fleet.ts';
import { newProject } from './support.ts';

const fleet = new Fleet();
let server: TestServer;
let red: TestServer;
let blue: TestServer;
beforeAll(async () => {
  await fleet.start();
  server = fleet.server;
  [red, blue] = [await newProject(server, 'red'), await newProject(server, 'blue')];
});
afterAll(() => fleet.stop());

const NEEDS_FULL = 'needs a full erase, as does every machine that the project red has held';

async function heldByRed(name: string, options?: Parameters<Fleet['add']>[1]) {
  const machine = await fleet.add(name, options);
  await claim(red, machine);
  return machine;
}

const wipeBegins = (machine: Machine) =>
  expect.poll(async () => (await machine.status()).wipe.workflowId).toBeDefined();

const neverReady = (dial) => (address, receive) => {
  const stream = dial(address, receive);
  return { ...stream, send: (message) => stream.send({ ...message, ready: false }) };
};

async function erase(machine: Machine) {
  await machine.runProcess('a new process');
  await machine.reaches('available');
  expect(await machine.status()).toMatchObject({ wipe: { result: 'full' } });
  expect(await machine.status()).not.toHaveProperty('projectUse');
}

describe('a full erase', () => {
  it('cannot be made quick when members leave a claim, whoever asks', async () => {
    await Promise.all([fleet.add('pair-0'), fleet.add('pair-1')]);
    await red.apply([record('Claim', 'pair', { selector: 'name in (pair-0,pair-1)', count: 2 })]);
    const leaving = { hardware: ['pair-0'], confirm: true, quick: true };
    for (const [caller, name] of [
      [red, 'pair'],
      [server, 'red%2Fpair'],
    ] as const)
      for (const answer of [
        await caller.api('DELETE', `/claims/${name}?confirm=true&quick=true`),
        await caller.api('POST', `/claims/${name}/remove`, leaving),
        await caller.api('POST', `/claims/${name}/replace`, leaving),
      ])
        expect([answer.status, answer.text]).toEqual([403, expect.stringContaining(NEEDS_FULL)]);
    expect((await red.ok('GET', '/claims/pair')).status.members).toHaveLength(2);
  });

  it('is neither replaced by a quick wipe, nor satisfied by a template that does less', async () => {
    const machine = await heldByRed('less');
    await release(red, machine);
    for (const verb of ['wipe', 'release']) await machine.verb(verb, { quick: true });
    expect((await machine.status()).wipe.quick).toBe(false);

    machine.wipeMethod = 'quick';
    await machine.runProcess('a process');
    await machine.reaches('quarantined');
    expect((await machine.status()).wipe.message).not.toContain('--quick');
    expect((await machine.verb('wipe', { quick: true })).text).toContain(NEEDS_FULL);

    machine.wipeMethod = 'zero';
    await machine.verb('wipe');
    await machine.reaches('available');
    expect(machine.ran).toEqual(['wipe in a process', 'wipe in a process']);
    expect((await machine.verb('wipe', { quick: true })).status).toBe(200);
  });

  it('is still due for a machine that was protected when its claim ended', async () => {
    const machine = await heldByRed('kept');
    await machine.verb('protect');
    await release(red, machine);
    await machine.verb('unprotect');
    for (const verb of ['wipe', 'release'])
      expect((await machine.verb(verb, { quick: true })).text).toContain(NEEDS_FULL);
    expect(await machine.status()).toMatchObject({ phase: 'in-use', projectUse: { project: 'red' } });
    await machine.verb('release');
    await erase(machine);
  });

  it('is still due after an export and import, even if the file has lost its claim', async () => {
    await server.apply([
      { ...hardware('imported', {}, { name: 'imported' }), status: { projectUse: { project: 'red' } } },
    ]);
    await server.ok('POST', '/hardware/imported/accept', { wipe: false });
    await blue.apply([record('Claim', 'imported', { selector: { name: 'imported' } })]);
    expect((await blue.ok('GET', '/claims/imported')).status.members).toEqual([]);
    expect((await server.ok('GET', '/hardware?phase=in-use&selector=name=imported')).items).toHaveLength(1);
    await heldByRed('exported');
    expect((await server.cli(['export'])).stdout).toMatch(/projectUse:\n +project: red/);
  });

  it('is due for the next record with a port of one that was deleted by force', async () => {
    const machine = await heldByRed('deleted');
    const again = hardware('deleted', { interfaces: [{ mac: machine.mac }] });
    await server.ok('DELETE', `${machine.path}?force=true`);
    await server.apply([again]);
    expect((await machine.verb('release', { quick: true })).text).toContain(NEEDS_FULL);
    await machine.verb('release');
    await erase(machine);

    await server.ok('DELETE', machine.path);
    await server.apply([again]);
    await machine.reaches('registered');
  });

  it('is due for such a machine when it is discovered again', async () => {
    const machine = await heldByRed('found');
    await server.ok('DELETE', `${machine.path}?force=true`);
    await machine.credential();
    const { text } = await server.api('POST', `/hardware/${machine.mac}/accept`, { wipe: false });
    expect(text).toContain('has not been erased since the project red held it');
  });
});

describe('the agent of that erase', () => {
  it('is booted after the BMC has cut the power, and no credential from before that gets the wipe', async () => {
    const machine = await fleet.add('cycled', { hasBmc: true });
    await claim(red, machine, { template: 'step' });
    await reaches(red, '/claims/cycled', 'ready');
    // The wipe waits, and the old system goes on.
    await machine.verb('cordon');
    await release(red, machine);
    const fetched = await machine.credential();
    expect(await machine.run('the old system', fetched)).toContain('its power has not been cut');

    machine.netboots = false;
    const boots = machine.boots.length;
    await machine.verb('uncordon');
    await expect.poll(() => machine.boots.slice(boots)).toEqual(['network']);
    expect(await machine.run('the old system', fetched)).toContain('ended when its machine was released');
    expect((await machine.verb('confirm-power-cycle')).text).toContain('has a BMC, which confirms');

    machine.run('the new boot', await machine.credential());
    await machine.reaches('available');
    expect(machine.ran).toEqual([expect.stringMatching(/^noop in boot/), 'wipe in the new boot']);
  });

  it("is neither the connected agent nor the one that runs the next project's steps", async () => {
    const machine = await fleet.add('passed-on', { hasBmc: true });
    await claim(red, machine, { template: 'step' });
    await reaches(red, '/claims/passed-on', 'ready');
    await release(red, machine);
    await claim(blue, machine, { template: 'step' });
    await reaches(blue, '/claims/passed-on', 'ready');
    expect(machine.ran.map((each) => each.split(' ')[0])).toEqual(['noop', 'wipe', 'noop']);
    expect(new Set(machine.ran.map((each) => each.split(' in ')[1])).size).toBe(3);
  });

  it('waits for a person to confirm the power cycle of a machine with no BMC, for each try', async () => {
    const machine = await heldByRed('by-hand');
    await release(red, machine);
    for (const method of ['quick', 'zero']) {
      await wipeBegins(machine);
      const early = await machine.credential();
      expect(await machine.run('the old system', early)).toContain('its power has not been cut');
      for (const verb of ['get', 'explain'])
        expect((await server.cli(['hardware', verb, 'by-hand'])).stdout).toContain('confirm-power-cycle by-hand');
      expect((await red.api('POST', `${machine.path}/confirm-power-cycle`, {})).status).toBe(403);
      expect((await server.cli(['hardware', 'confirm-power-cycle', 'by-hand'])).stdout).toContain('its power was cut');
      expect(await machine.run('the old system', early)).toContain('ended when its machine was released');

      machine.wipeMethod = method;
      machine.run(`the boot for ${method}`, await machine.credential());
      await machine.reaches(method === 'zero' ? 'available' : 'quarantined');
      if (method === 'quick') await machine.verb('wipe');
    }
    expect(machine.ran).toEqual(['wipe in the boot for quick', 'wipe in the boot for zero']);
  });

  it('may be a process that was started after the release, and not one from before', async () => {
    const machine = await heldByRed('process');
    const { ended } = await machine.runProcess('the old process');
    await expect.poll(async () => (await machine.status()).agent?.connected).toBe(true);
    await release(red, machine);
    await ended;
    await erase(machine);
    expect(machine.ran).toEqual(['wipe in a new process']);
  });

  it('is not one whose stream is still open when its credential has ended', async () => {
    const machine = await heldByRed('lingering');
    const issuedAt = Date.now();
    await release(red, machine);
    await machine.runProcess('a process', { wrap: neverReady });
    await expect.poll(async () => (await machine.status()).agent?.connected).toBe(true);
    await wipeBegins(machine);
    const { metadata, status } = await server.ok('GET', machine.path);
    const db = new Database(server.databaseUrl, createLog('silent'));
    onTestFinished(() => db.close());
    db.cipher = await Keyring.open(db, defaultKeyFile(server.dataDir));
    const request = { hardwareId: metadata.id, bootId: status.agent.bootId, ready: true, reportUrls: () => [] };
    const askWith = (credential) => new Engine(db).contact({ ...request, credential });

    expect(await askWith({ isProcess: true, issuedAt })).toEqual({ stale: true });
    expect(await askWith({ isProcess: false, issuedAt: Date.now() + 1 })).toEqual({ stale: true });
    expect(await askWith({ isProcess: true, issuedAt: Date.now() + 1 })).toMatchObject({ action: { uses: 'wipe' } });
  });

  it("may be the connected one after the site's own use, as before", async () => {
    const machine = await fleet.add('sites');
    await claim(server, machine);
    await machine.runProcess('the old process');
    await server.ok('DELETE', '/claims/sites?confirm=true&quick=true');
    await machine.reaches('available');
    expect(machine.ran).toEqual(['wipe in the old process']);
  });
});

it("removes a project's parameters at the release, and leaves it its logs and failure messages", async () => {
  const machine = await heldByRed('history');
  const parameters = { word: {} };
  await red.apply([template('say', [script('say', 'echo said; exit 1')], { parameters })]);
  await server.startAgent('history');
  const spec = { selector: { name: 'history' }, template: 'say', params: { word: 'private' } };
  await red.apply([record('Rollout', 'history', spec)]);
  // An answer may show the end before it is stored.
  await expect
    .poll(() => server.sql("select state from rollouts where name = 'red/history'"))
    .toEqual([{ state: 'failed' }]);
  const [{ metadata }] = (await red.ok('GET', '/workflows?selector=rollout=history')).items;
  await release(red, machine);
  await erase(machine);

  const cleared = await red.ok('GET', `/workflows/${metadata.name}`);
  expect(cleared.spec.params).toBeUndefined();
  expect(cleared.status).toMatchObject({
    clearedAt: expect.any(String),
    message: expect.stringContaining('exited with code 1'),
  });
  expect((await server.cli(['workflow', 'logs', `red/${metadata.name}`])).stdout).toContain('said');
  expect((await red.ok('GET', '/rollouts/history')).spec.params).toBeUndefined();
});
