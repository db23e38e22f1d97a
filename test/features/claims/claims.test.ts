import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { actionDefinitions } from '../../../src/contract/protocol/actions/index.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { hardware, script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { available, Crew, inRacks, namesOf, plain, reaches, record, register, statusOf } from '../jobs/support.ts';
import { installed, inventory, setStatus } from '../lifecycle/support.ts';

const SECRET = 'marker-s3cret';
let server: TestServer;
const crew = new Crew();
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([
    template('step', [{ name: 'step', uses: 'noop' }], { parameters: { token: { secret: true }, colour: {} } }),
  ]);
});
afterAll(async () => {
  await crew.stop();
  await server.stop();
});

const post = (name, spec) =>
  server.api('POST', '/claims', record('Claim', name, { selector: { pool: name }, ...spec }));
const claim = async (name, spec) => {
  await server.apply([record('Claim', name, { selector: { pool: name }, ...spec })]);
  return status(name);
};
const status = (name) => statusOf(server, `/claims/${name}`);
const machine = (name) => statusOf(server, `/hardware/${name}`);
const group = (name, spec) => server.apply([record('PlacementGroup', name, { topologyKey: 'rack', ...spec })]);

describe('choosing', () => {
  it('takes only available machines that match, and adds up preferences', async () => {
    await available(server, 'a', [
      { x: '1' },
      { y: '1', z: '1' },
      { x: '1', y: '1' },
      {},
      { x: '1' },
      { x: '1' },
      { x: '1' },
    ]);
    await server.apply([hardware('a-outside', {}, { pool: 'a', x: '1', y: '1', z: '1' })]);
    for (const index of [0, 1, 2, 3, 5, 6])
      await setStatus(server, `a-${index}`, { inventory: inventory({ memory: 2 ** 36 }) });
    await setStatus(server, 'a-4', { inventory: inventory() });
    await server.ok('POST', '/hardware/a-5/protect', {});
    await server.ok('POST', '/hardware/a-6/cordon', {});
    const selector = { labels: { pool: 'a' }, match: [{ field: 'inventory.memory', op: 'gte', value: '64GiB' }] };
    const prefer = [
      { weight: 10, selector: { x: 1 } },
      { weight: 6, selector: 'y' },
      { weight: 6, selector: { z: 1 } },
    ];
    const { state, members } = await claim('a', { count: 3, selector, prefer });
    expect([state, ...namesOf(members)]).toEqual(['bound', 'a-2', 'a-1', 'a-0']);
    const { metadata, status: owned } = await server.ok('GET', '/hardware/a-2');
    expect(members[0]).toMatchObject({ index: 0, providerId: `ingot://${metadata.id}` });
    expect(owned).toMatchObject({ phase: 'in-use', claim: { name: 'a' } });
  });

  it('takes nothing while it does not fit, says why, and binds when it can', async () => {
    const names = await available(server, 'b', inRacks('r1', 'r1', 'r2', 'r2'));
    await server.apply([1, 2, 3].map((index) => hardware(`b-new-${index}`, {}, { pool: 'b', rack: 'r3' })));
    expect((await claim('b', { count: 3, placementGroup: 'b' })).message).toContain(
      'there is no placement group "b" yet',
    );
    await group('b', { policy: 'anti-affinity' });
    await expect
      .poll(async () => (await status('b')).message)
      .toBe('needs 3 machines: 7 match, 4 are free, in only 2 racks');
    for (const name of names) expect((await machine(name)).phase).toBe('available');

    await server.ok('POST', '/hardware/b-new-2/accept', { wipe: false });
    expect(namesOf((await reaches(server, '/claims/b', 'bound')).members)).toEqual(['b-0', 'b-2', 'b-new-2']);
  });

  it('refuses at submission what can be known, and stores nothing', async () => {
    await available(server, 'c', plain(1));
    await server.apply([
      template('labelled', [script('say', 'echo {{hardware.labels.absent}}')]),
      { ...template('pair', []), spec: { tasks: [{ name: 't', worker: 'other', actions: [script('s', 'true')] }] } },
    ]);
    for (const [spec, text] of [
      [{ count: 0 }, 'spec.count'],
      [{ selector: 'rack==a=b' }, 'is not a label selector'],
      [{ selector: { match: [{ field: 'inventory.memry', value: 1 }] } }, 'inventory.memory'],
      [{ template: 'stp' }, 'Did you mean \\"step\\"'],
      [{ template: 'step', params: { color: 1 } }, 'Did you mean \\"colour\\"'],
      [{ template: 'step', params: { token: '********' } }, 'is masked'],
      [{ template: 'step', params: { token: [SECRET] } }, 'must be text'],
      [{ params: { colour: 1 } }, 'needs a template'],
      [{ template: 'pair' }, 'needs a second machine'],
      [{ template: 'labelled' }, 'hardware.labels.absent has no value'],
    ] as const) {
      const response = await post('c', spec);
      expect([response.body.code, response.text]).toEqual(['invalid', expect.stringContaining(text)]);
    }
    await server.ok('POST', '/apply?dryRun=true', [
      { apiVersion: 'ingot/v1', ...record('Claim', 'c', { selector: { pool: 'c' } }) },
    ]);
    expect((await server.api('GET', '/claims/c')).status).toBe(404);
    expect((await machine('c-0')).phase).toBe('available');
  });
});

describe('a placement group', () => {
  it('is shared by claims, shows its members and breaches, and neither changes nor goes while in use', async () => {
    await available(server, 'd', inRacks('r1', 'r1', 'r2'));
    await group('d', { policy: 'anti-affinity' });
    const { id } = (await server.ok('GET', '/placement-groups/d')).metadata;
    expect((await claim('d', { placementGroup: id })).placementGroup).toEqual({ id, name: 'd' });
    expect(namesOf((await claim('d2', { selector: { pool: 'd' }, placementGroup: 'd' })).members)).toEqual(['d-2']);
    expect((await claim('d3', { selector: { pool: 'd' }, placementGroup: 'd' })).state).toBe('pending');

    await group('d', { policy: 'anti-affinity', maxPerDomain: 1 });
    await expect(group('d', { policy: 'affinity' })).rejects.toThrow('a policy never changes');
    await expect(group('odd', { policy: 'affinity', maxPerDomain: 2 })).rejects.toThrow(
      'only for the policy anti-affinity',
    );
    await expect(claim('d', {})).rejects.toThrow('its placement group cannot change');
    await expect(server.ok('DELETE', '/placement-groups/d')).rejects.toThrow('First delete their claims: d, d2');

    await server.ok('POST', '/hardware/d-2/label', { set: { rack: 'r1' } });
    const { stdout } = await server.cli(['placement-group', 'get', 'd']);
    expect(stdout).toMatch(/rack r1 has 2 members, and the limit is 1.*r1 +d-0 +d\nr1 +d-2 +d2/s);

    for (const name of ['d3', 'd', 'd2']) await server.ok('DELETE', `/claims/${name}?confirm=true`);
    await server.ok('DELETE', '/placement-groups/d');
  });
});

describe("a claim's life", () => {
  it('grows, shrinks by name, and releases its machines only after a confirmation', async () => {
    await available(server, 'e', plain(4));
    const cli = (...args) => server.cli(['claim', ...args]);
    expect(await cli('create', 'e', '-n', '2', '-l', 'pool=e', '--wait')).toMatchObject({ code: 0 });
    expect((await cli('grow', 'e', '5')).stdout).toContain('needs 3 more machines: 4 match, 2 are free');
    expect((await claim('e', { count: 3 })).members).toHaveLength(3);
    await expect(claim('e', { count: 2 })).rejects.toThrow('ingot claim remove e HARDWARE');

    const remove = (...hardware) => server.ok('POST', '/claims/e/remove', { hardware });
    await expect(remove('e-3')).rejects.toThrow('e-3 is not a member');
    await expect(remove('e-0', 'e-1', 'e-2')).rejects.toThrow('would leave no member');
    await expect(remove('e-1')).rejects.toThrow('confirmation_required');
    expect(await cli('remove', 'e', 'e-1', '--yes')).toMatchObject({ code: 0 });
    const { spec, status: shrunk } = await server.ok('GET', '/claims/e');
    expect([spec.count, shrunk.state, shrunk.members.map(({ index }) => index)]).toEqual([2, 'bound', [0, 2]]);
    expect((await machine('e-1')).phase).toBe('wiping');

    expect(await cli('delete', 'e')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('erases all disks of e-0, e-2'),
    });
    expect((await machine('e-0')).phase).toBe('in-use');
    expect(await cli('delete', 'e', '--yes')).toMatchObject({ code: 0 });
    for (const name of ['e-0', 'e-2']) expect((await machine(name)).phase).toBe('wiping');
  });

  it('runs its template, retries and replaces what failed, and keeps its secret', async () => {
    await crew.start(server, await available(server, 'f', plain(4)));
    crew.failing.add('f-1').add('f-2');
    const created = await server.cli([
      'claim',
      'create',
      'f',
      '-n',
      '3',
      '-l',
      'pool=f',
      '-t',
      'step',
      '-p',
      `token=${SECRET}`,
      '-w',
    ]);
    expect(created).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/2 of 3 failed; f-1: .*on fire.*claim retry f/s),
    });

    crew.failing.delete('f-2');
    await server.ok('POST', '/claims/f/retry');
    await expect
      .poll(async () => (await status('f')).members.map(({ state }) => state))
      .toEqual(['success', 'failed', 'success']);
    const replaced = await server.cli(['claim', 'replace', 'f', 'f-1', '--yes', '--wait']);
    expect(replaced).toMatchObject({ code: 0, stdout: 'f: ready; 3 of 3 succeeded\n' });
    const { members } = await status('f');
    expect(namesOf(members)).toEqual(['f-0', 'f-3', 'f-2']);
    expect(['f-0', 'f-2', 'f-3'].map(crew.runsOf)).toEqual([1, 2, 1]);

    const shown = await server.ok('GET', '/claims/f');
    expect((await server.apply([shown])).items[0].result).toBe('unchanged');
    const { params: _, ...withoutSecret } = shown.spec;
    expect((await server.apply([record('Claim', 'f', withoutSecret)])).items[0].result).toBe('unchanged');
    const others = await Promise.all(['/workflows', '/events?limit=1000'].map((path) => server.ok('GET', path)));
    const stored = await server.sql('select claims::text from claims');
    expect(JSON.stringify([shown, others, stored, created, server.process.printed])).not.toContain(SECRET);

    await expect
      .poll(async () => (await server.sql("select state from claims where name = 'f'"))[0].state)
      .toBe('ready');
    await server.ok('DELETE', `/workflows/${members[0].workflow}`);
    expect((await status('f')).state).toBe('ready');
  });

  it('takes a secret parameter from a Secret record', async () => {
    await available(server, 'kept', plain(1));
    const spec = { template: 'step', params: { token: { secret: 'join', key: 'token' } } };
    await expect(claim('kept', spec)).rejects.toThrow('has a value for');
    await server.apply([record('Secret', 'join', { data: { token: SECRET } })]);
    expect((await claim('kept', spec)).members[0].state).toBe('running');
    expect((await server.ok('GET', '/claims/kept')).spec.params).toEqual(spec.params);
  });

  it('does not take a replaced machine back until it is retried', async () => {
    await available(server, 'g', plain(1));
    await claim('g', {});
    // Cordoned, it gets no wipe, and the test can stand in for one.
    await server.ok('POST', '/hardware/g-0/cordon', {});
    await server.ok('POST', '/claims/g/replace', { hardware: ['g-0'], confirm: true });
    await server.sql("update hardware set status = status - 'wipe' where name = 'g-0'");
    await server.ok('POST', '/hardware/g-0/uncordon', {});
    await expect.poll(async () => (await status('g')).message).toContain('1 is free, 1 was replaced in this claim');
    expect((await server.ok('POST', '/claims/g/retry')).status.state).toBe('bound');
  });

  it('fills the place of a member whose record was deleted', async () => {
    await available(server, 'h', plain(2));
    await claim('h', {});
    await server.ok('DELETE', '/hardware/h-0?force=true');
    await expect.poll(async () => namesOf((await status('h')).members)).toEqual(['h-1']);
  });

  it('never erases a system that someone else has put on a member', async () => {
    await available(server, 'i', plain(1));
    await claim('i', {});
    await setStatus(server, 'i-0', { installed });
    expect(await claim('i', { template: 'step' })).toMatchObject({
      state: 'failed',
      message: expect.stringContaining('is installed'),
    });
    expect((await server.ok('POST', '/claims/i/retry')).status.state).toBe('failed');
    expect((await machine('i-0')).workflow).toBeUndefined();
  });

  it('starts the workflows of more members than one transaction takes', async () => {
    await available(server, 'j', plain(55));
    await claim('j', { count: 55, template: 'step' });
    await expect
      .poll(async () => (await status('j')).members.filter(({ state }) => state === 'running').length)
      .toBe(55);
  });
});

describe('a cluster', () => {
  const text =
    '{{claim.index}} {{claim.providerId}} [{{#each claim.peers}}{{address}}{{/each}}] ' +
    '{{#if claims.head}}{{claims.head.members.[0].address}}{{/if}} {{params.token}}';

  it('renders nothing until all members are fixed, and then each sees the others', async () => {
    await server.apply([
      template('node', [script('say', `echo "${text}" | tr s S`)], { parameters: { token: { secret: true } } }),
    ]);
    await available(server, 'tail', plain(2), { addressed: true });
    const spec = { template: 'node', params: { token: SECRET } };
    const early = await claim('tail', { ...spec, count: 2, claims: { head: 'head' } });
    expect(early).toMatchObject({ state: 'bound', message: expect.stringContaining('there is no claim "head" yet') });
    await available(server, 'head', plain(1));
    expect((await claim('head', spec)).message).toContain('1 lacks the static address that the template needs');
    await expect.poll(async () => (await status('tail')).message).toContain('the claim head lacks machines');
    expect((await server.ok('GET', '/workflows?selector=claim=tail')).items).toEqual([]);

    await register(server, 'head', plain(1), { addressed: true });
    await server.startAgent('tail-1');
    await expect.poll(async () => (await status('tail')).members[1].state).toBe('success');
    const [[head], [first, second]] = [(await status('head')).members, (await status('tail')).members];
    const { stdout } = await server.cli(['workflow', 'logs', second.workflow]);
    expect(stdout).toContain(`1 ${second.providerId} [${first.address}] ${head.address} marker-S3cret`);
    expect(head.address).toMatch(/^198\.18\./);
  });

  it('hands bootstrap data on byte for byte', async ({ onTestFinished }) => {
    await available(server, 'k', plain(1));
    const userData =
      '## template: jinja\n#cloud-config\nruncmd:\n  - echo {{ ds.meta_data.local_hostname }} {{claim.name}} <&> é\r\n\n';
    await claim('k', { template: 'linux-user-data', params: { image: 'http://192.0.2.1/os.raw', userData } });
    const seeds = [];
    const listening = [...actionDefinitions.values()].map((definition) =>
      implement(definition, async (_, { machine }) => void seeds.push(machine.seed?.['user-data'])),
    );
    const agent = simulateAgent(await server.agentEnv('k-0'), { actions: listening });
    onTestFinished(() => agent.powerOff());
    await expect.poll(() => seeds.find(Boolean)).toBe(userData);
  });
});

it('comes into another database paused, with its members, and starts nothing', async ({ onTestFinished }) => {
  await crew.start(server, (await available(server, 'm', plain(2))).slice(0, 1));
  await claim('m', { count: 2, template: 'step', params: { token: SECRET } });
  await expect.poll(async () => (await status('m')).members[0].state).toBe('success');
  const exported = await Promise.all(
    ['/claims/m', '/templates/step', '/hardware/m-0', '/hardware/m-1'].map((path) => server.ok('GET', path)),
  );

  const other = await TestServer.start();
  onTestFinished(() => other.stop());
  await other.apply(exported);
  expect((await other.apply(exported)).items.map(({ result }) => result)).not.toContain('updated');
  const { spec, status: carried } = await other.ok('GET', '/claims/m');
  expect([spec.paused, ...carried.members.map(({ state }) => state)]).toEqual([true, 'success', 'failed']);
  expect((await statusOf(other, '/hardware/m-0')).claim.name).toBe('m');
  await expect(other.ok('POST', '/claims/m/resume')).rejects.toThrow('is masked, and no value is stored');
  await other.apply([record('Claim', 'm', { ...exported[0].spec, params: { token: SECRET } })]);
  expect((await other.ok('POST', '/claims/m/resume')).spec.paused).toBeUndefined();
  expect((await other.ok('GET', '/workflows')).items).toEqual([]);
});

describe('limits on what a claim takes', () => {
  it('a claim passes over the machines that it excludes, and those with no static address if it asks for one', async () => {
    const [first] = await available(server, 'picky', [{}, {}], { addressed: true });
    await available(server, 'leased', [{}]);
    const spec = {
      count: 2,
      selector: 'pool in (picky,leased)',
      exclude: [(await server.ok('GET', `/hardware/${first}`)).metadata.id],
      staticAddress: true,
    };
    await claim('picky', spec);
    expect((await status('picky')).message).toBe(
      'needs 2 machines: 3 match, 3 are free, 1 lacks the static address that the claim needs, 1 is excluded',
    );
    await claim('picky', { ...spec, count: 1 });
    expect((await status('picky')).members).toMatchObject([{ hardware: 'picky-1' }]);
  });

  it('with `once`, a claim takes no machine in place of a member that is deleted, until that is removed', async () => {
    const [first, second] = await available(server, 'once', [{}, {}]);
    await claim('once', { once: true });
    const replacing = await server.api('POST', '/claims/once/replace', { hardware: [first], confirm: true });
    expect(replacing.body.message).toContain('takes machines only once');
    await server.ok('DELETE', `/hardware/${first}?force=true&confirm=true`);
    // This tries to take machines in the request itself.
    await server.ok('POST', '/claims/once/resume');
    expect(await status('once')).toMatchObject({
      message: 'needs 1 machine: it takes machines only once',
      members: [],
      spent: true,
    });
    await claim('once', {});
    await expect.poll(() => status('once')).toMatchObject({ members: [{ hardware: second }] });
  });
});
