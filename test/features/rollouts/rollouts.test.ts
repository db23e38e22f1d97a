import { afterAll, beforeAll, expect, it } from 'vitest';
import { script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { available, Crew, inRacks, plain, reaches, record, register, statusOf } from '../jobs/support.ts';
import { installed, setStatus } from '../lifecycle/support.ts';

const SECRET = 'marker-s3cret';
let server: TestServer;
const crew = new Crew();
const step = template('step', [{ name: 'step', uses: 'noop' }], { parameters: { token: { secret: true } } });
beforeAll(async () => {
  server = await TestServer.start();
  await server.apply([step]);
});
afterAll(async () => {
  await crew.stop();
  await server.stop();
});

const apply = (name, spec = {}) =>
  server.apply([record('Rollout', name, { selector: { pool: name }, template: 'step', ...spec })]);
const status = (name) => statusOf(server, `/rollouts/${name}`);
const states = async (name) => (await status(name)).targets.map(({ state }) => state);
const verb = async (name, which) => (await server.ok('POST', `/rollouts/${name}/${which}`)).status;
const ends = (name, state) => reaches(server, `/rollouts/${name}`, state);

it('shows the exact machines and the skipped ones, asks, and shows its progress', async () => {
  const names = await register(server, 'a', plain(10));
  await server.ok('POST', '/hardware/a-1/protect', {});
  await server.ok('POST', '/hardware/a-2/cordon', {});
  await server.apply([workflow('other', { template: 'step', hardware: 'a-3' })]);
  await setStatus(server, 'a-4', { installed });
  const create = (...flags) =>
    server.cli(['rollout', 'create', 'a', '-l', 'pool=a', '-t', 'step', '--max-parallel', '3', ...flags]);

  const asked = await create();
  expect(asked.code).toBe(1);
  expect(asked.stderr).toMatch(
    /a-0 .* run\na-1 .* skip: protected\na-2 .* skip: cordoned\na-3 .* skip: busy with other\na-4 .* linux of 2026-01-01 +run/,
  );
  expect(asked.stderr).toMatch(
    /on 7 machines and skips 3: 3 at a time.*erase 1 installed system.*nothing was started/s,
  );
  await expect(apply('a')).rejects.toThrow(/confirmation_required.*a-4/);
  expect((await server.ok('GET', '/rollouts')).items).toEqual([]);

  await crew.start(server, names.toSpliced(3, 1));
  const done = await create('--yes', '--wait', '-p', `token=${SECRET}`);
  expect(done).toMatchObject({ code: 0, stdout: 'a: success; 7 of 7 succeeded, 3 skipped\n' });
  expect(done.stderr).toMatch(/a-9 +success/);
  expect(names.map(crew.runsOf)).toEqual([1, 0, 0, 0, 1, 1, 1, 1, 1, 1]);
  const shown = await server.ok('GET', '/rollouts/a');
  expect((await server.apply([shown])).items[0].result).toBe('unchanged');
  expect(JSON.stringify([done, shown, await server.sql('select rollouts::text from rollouts')])).not.toContain(SECRET);
});

it('freezes its list and its template, and skips what was claimed, protected or installed since', async () => {
  const names = await available(server, 'b', [{}, { spare: 'yes' }, {}, {}, {}, {}, {}]);
  await server.apply([{ ...step, metadata: { name: 'changing' } }]);
  await apply('b', { template: 'changing', hardware: names.slice(0, 6) });
  await server.apply([
    template('changing', [script('new', 'exit 1')]),
    record('Claim', 'b', { selector: { spare: 'yes' } }),
  ]);
  await register(server, 'b-late', [{ pool: 'b' }]);
  for (const name of ['b-0', 'b-2']) await server.ok('POST', `/hardware/${name}/protect`, {});
  await setStatus(server, 'b-3', { installed });
  await server.ok('DELETE', '/hardware/b-4');
  await crew.start(server, ['b-0', 'b-5']);

  expect((await ends('b', 'success')).targets.map(({ state, message }) => message ?? state)).toEqual([
    expect.stringContaining('protected'),
    'claimed by b',
    'protected',
    'installed by first since the list was made',
    'deleted',
    'success',
    'not approved',
  ]);
  expect(crew.runsOf('b-0')).toBe(0);
});

it('spares a system that was installed while the operator read the list', async () => {
  await register(server, 'slow', plain(2));
  await setStatus(server, 'slow-1', { installed: { ...installed, at: '2020-01-01T00:00:00.000Z' } });
  const { listedAt } = await server.ok('POST', '/rollouts/preview', {
    spec: { selector: 'pool=slow', template: 'step' },
  });
  await setStatus(server, 'slow-0', {
    installed: { ...installed, at: new Date(Date.parse(listedAt) + 1).toISOString() },
  });
  await apply('slow', { approvedAt: listedAt, reinstall: true });
  expect(await states('slow')).toEqual(['skipped', 'running']);
});

it('keeps the template of a paused rollout from being deleted, until the rollout ends', async () => {
  await register(server, 'kept', plain(1));
  await server.apply([{ ...step, metadata: { name: 'needed' } }]);
  await apply('kept', { template: 'needed', paused: true });
  expect(await server.cli(['template', 'delete', 'needed'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/paused rollout kept uses needed.*ingot rollout cancel kept/),
  });
  expect((await verb('kept', 'resume')).counts.running).toBe(1);
  await verb('kept', 'cancel');
  await server.ok('DELETE', '/templates/needed');
});

it('takes claimed machines only when it names their claim', async () => {
  await crew.start(server, await available(server, 'c', plain(3)));
  await server.apply([record('Claim', 'c', { count: 2, selector: { pool: 'c' } })]);
  await apply('c');
  expect((await ends('c', 'success')).targets.map(({ message }) => message)).toEqual([
    'claimed by c',
    'claimed by c',
    undefined,
  ]);
  await apply('c-members', { selector: undefined, claim: 'c' });
  expect((await ends('c-members', 'success')).message).toBe('2 of 2 succeeded');
});

it('sends a canary first, stops at the second failure, resumes past it and retries the failed', async () => {
  const names = await register(server, 'd', plain(5));
  crew.failing.add('d-0').add('d-1').add('d-2');
  await apply('d', { canary: true, maxParallel: 5, maxFailures: 2 });
  expect(await states('d')).toEqual(['running', 'waiting', 'waiting', 'waiting', 'waiting']);
  await crew.start(server, names);
  expect((await ends('d', 'stopped')).message).toBe('a canary failed: 0 of 5 succeeded, 4 waiting, 1 failed');

  crew.failing.delete('d-0');
  await apply('d', { canary: true, maxParallel: 1, maxFailures: 2 });
  const retried = await server.cli(['rollout', 'retry', 'd', '--wait']);
  expect(retried).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/stopped; it reached 2 failures.*rollout resume d/s),
  });
  expect(await states('d')).toEqual(['success', 'failed', 'failed', 'waiting', 'waiting']);

  await verb('d', 'resume');
  await ends('d', 'failed');
  crew.failing.clear();
  await verb('d', 'retry');
  await ends('d', 'success');
  expect(names.map(crew.runsOf)).toEqual([2, 2, 2, 1, 1]);
  await expect(verb('d', 'retry')).rejects.toThrow('no machine of d has failed');
});

it('keeps its limit in each domain, pauses, and cancels what is running', async () => {
  await register(server, 'e', [...inRacks('r1', 'r1', 'r2'), {}, {}]);
  const pace = { maxParallel: 5, topologyKey: 'rack' };
  await apply('e', pace);
  expect(await states('e')).toEqual(['running', 'waiting', 'running', 'running', 'waiting']);
  await verb('e', 'pause');
  await apply('e', pace);
  await crew.start(server, ['e-0']);
  await expect
    .poll(async () => (await server.sql("select status from rollouts where name = 'e'"))[0].status.counts.success)
    .toBe(1);
  expect(await status('e')).toMatchObject({ state: 'paused', counts: { waiting: 2 } });
  await expect(server.ok('DELETE', '/rollouts/e')).rejects.toThrow('ingot rollout cancel e');
  await expect(apply('e', { ...pace, selector: {} })).rejects.toThrow('can change');
  expect((await verb('e', 'resume')).targets[1].state).toBe('running');

  const { state, targets } = await verb('e', 'cancel');
  expect([state, ...(await states('e'))]).toEqual(['cancelled', 'success', ...Array(4).fill('cancelled')]);
  expect(targets[1].message).toBe('cancelled; no disk was written');
  expect((await statusOf(server, `/workflows/${targets[1].workflow}`)).state).toBe('cancelled');
  await expect(verb('e', 'resume')).rejects.toThrow('already ended');
  await server.ok('DELETE', '/rollouts/e');
});

it('refuses at submission what can be known', async () => {
  await register(server, 'f', [{ row: 'a' }, {}]);
  await server.apply([template('by-row', [script('say', 'echo {{hardware.labels.row}}')])]);
  await expect(apply('f', { template: 'by-row' })).rejects.toThrow('for f-1: hardware.labels.row has no value');
  await expect(apply('f', { selector: undefined })).rejects.toThrow('spec.selector');
  await expect(apply('f', { selector: { pool: 'none' } })).rejects.toThrow('no machine matches');
  await expect(apply('f', { maxPerDomain: 2 })).rejects.toThrow('needs a topologyKey');
  await expect(apply('f', { hardware: ['f-9'] })).rejects.toThrow('there is no hardware');
  await expect(apply('f', { selector: 'row=a', hardware: ['f-1'] })).rejects.toThrow('does not cover');
  await server.ok('POST', '/hardware/protect', { selector: 'pool=f' });
  await expect(apply('f')).rejects.toThrow('every machine would be skipped');
});

it('comes into another database paused, and then does only what was left', async ({ onTestFinished }) => {
  await register(server, 'g', plain(3));
  await crew.start(server, ['g-0']);
  await apply('g', { maxFailures: 2, params: { token: SECRET } });
  await expect.poll(() => states('g')).toEqual(['success', 'running', 'waiting']);
  const paths = ['/rollouts/g', '/templates/step', '/hardware/g-0', '/hardware/g-1', '/hardware/g-2'];
  const exported = await Promise.all(paths.map((path) => server.ok('GET', path)));

  const other = await TestServer.start();
  onTestFinished(() => other.stop());
  await other.apply(exported);
  expect((await other.apply(exported)).items.map(({ result }) => result)).not.toContain('updated');
  expect((await statusOf(other, '/rollouts/g')).state).toBe('paused');
  await expect(other.ok('POST', '/rollouts/g/resume')).rejects.toThrow('is masked');
  await other.apply([record('Rollout', 'g', { ...exported[0].spec, params: { token: SECRET } })]);
  expect((await other.ok('GET', '/workflows')).items).toEqual([]);
  const { targets } = (await other.ok('POST', '/rollouts/g/resume')).status;
  expect(targets.map(({ state }) => state)).toEqual(['success', 'failed', 'running']);
});
