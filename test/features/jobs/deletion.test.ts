import { afterAll, beforeAll, expect, it } from 'vitest';
import { sampleImage, scratchFile } from '../../support/image-files.ts';
import { script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { available, Crew, plain, reaches, record, register } from './support.ts';

let server: TestServer;
const crew = new Crew();
beforeAll(async () => {
  server = await TestServer.start({ args: ['--retire-template', 'farewell'] });
});
afterAll(async () => {
  await crew.stop();
  await server.stop();
});

/** A template, an image, two Secrets and a default, all named after `name`, and the paths that delete them. */
async function ingredients(name: string) {
  expect((await server.cli(['image', 'add', name, scratchFile(sampleImage())])).code).toBe(0);
  const actions = [
    { name: 'write', uses: 'write-image', with: { image: `{{params.${name}}}` } },
    script('say', `echo {{params.token}} {{secrets.${name}.used}}`),
  ];
  await server.apply([
    template(name, actions, { parameters: { [name]: {}, token: { secret: true } } }),
    record('Secret', name, { data: { used: 'one', spare: 'two' } }),
    record('Secret', `${name}-token`, { data: { token: 'three' } }),
  ]);
  await server.ok('PATCH', '/defaults', { [name]: name });
  return {
    work: { selector: { pool: name }, template: name, params: { token: { secret: `${name}-token`, key: 'token' } } },
    paths: [
      ...['images', 'secrets', 'defaults', 'templates'].map((each) => `/${each}/${name}`),
      `/secrets/${name}-token`,
    ],
  };
}

async function refusals(paths: string[]) {
  const messages = [];
  for (const path of paths) messages.push((await server.api('DELETE', path)).body.message);
  return messages;
}

it('keeps all that a paused rollout needs, until it ends', async () => {
  const { work, paths } = await ingredients('a');
  await register(server, 'a', plain(1));
  await server.apply([record('Rollout', 'a', { ...work, paused: true })]);
  expect(await refusals(paths)).toEqual(
    paths.map(() => expect.stringMatching(/^the paused rollout a uses a.*ingot rollout cancel a$/)),
  );
  await server.ok('POST', '/rollouts/a/cancel');
  for (const path of paths) await server.ok('DELETE', path);
});

it('keeps all that a pending claim needs, although it has no machine to plan for', async () => {
  const { work, paths } = await ingredients('b');
  paths.push('/placement-groups/b');
  await server.apply([
    record('PlacementGroup', 'b', { policy: 'affinity', topologyKey: 'rack' }),
    record('Claim', 'b', { ...work, placementGroup: 'b' }),
  ]);
  expect(await refusals(paths)).toEqual(paths.map(() => expect.stringMatching(/^the pending claim b uses b/)));

  const keep = (data: object) => server.apply([record('Secret', 'b', { data })]);
  await expect(keep({ spare: 'two' })).rejects.toThrow('claim b uses the key used of b');
  await keep({ used: 'rotated' });

  await server.ok('DELETE', '/claims/b');
  for (const path of paths) await server.ok('DELETE', path);
});

it('lets go of a default that the work overrides, and of what a ready claim used', async () => {
  await server.apply([template('c', [{ name: 'step', uses: 'noop' }], { parameters: { colour: {} } })]);
  await server.ok('PATCH', '/defaults', { colour: 'red' });
  await server.apply([record('Claim', 'c', { selector: { pool: 'c' }, template: 'c', params: { colour: 'blue' } })]);
  await server.ok('DELETE', '/defaults/colour');
  await crew.start(server, await available(server, 'c', plain(1)));
  await reaches(server, '/claims/c', 'ready');
  await server.ok('DELETE', '/templates/c');
});

it("keeps the reconciler's templates, and the Secrets that they read", async () => {
  await server.apply([
    template('farewell', [script('say', 'echo {{secrets.firmware.password}}')]),
    record('Secret', 'firmware', { data: { password: 'four' } }),
  ]);
  expect(await refusals(['/templates/wipe', '/templates/farewell', '/secrets/firmware'])).toEqual([
    expect.stringMatching(/the reconciler uses wipe.*--wipe-template/),
    expect.stringMatching(/the reconciler uses farewell.*--retire-template/),
    expect.stringContaining('the reconciler uses firmware'),
  ]);
  await server.ok('DELETE', '/templates/retire');
});

it('never lets both a new claim and the deletion of its Secret succeed', async () => {
  await server.apply([template('raced', [script('say', 'true')], { parameters: { token: { secret: true } } })]);
  for (const name of Array.from({ length: 10 }, (_, round) => `race-${round}`)) {
    await server.apply([record('Secret', name, { data: { token: 'five' } })]);
    const spec = { selector: { pool: 'none' }, template: 'raced', params: { token: { secret: name, key: 'token' } } };
    const answers = await Promise.all([
      server.api('POST', '/claims', record('Claim', name, spec)),
      server.api('DELETE', `/secrets/${name}`),
    ]);
    expect(answers.filter(({ status }) => status < 300)).toHaveLength(1);
  }
});

it('takes an exported claim and rollout without the values that they need, and resumes neither until then', async () => {
  const parameters = { shade: { required: true } };
  const secret = record('Secret', 'vault', { data: { word: 'six' } });
  const work = { selector: { pool: 'e' }, template: 'e', paused: true };
  const paths = ['/claims/e', '/rollouts/e'];
  await register(server, 'e', plain(1));
  await server.ok('PATCH', '/defaults', { shade: 'dark' });
  await server.apply([template('e', [script('say', 'echo {{secrets.vault.word}}')], { parameters }), secret]);
  await server.apply([record('Claim', 'e', work), record('Rollout', 'e', work)]);
  const exported = await Promise.all(paths.map((path) => server.ok('GET', path)));
  for (const path of [...paths, '/secrets/vault', '/defaults/shade']) await server.ok('DELETE', path);

  expect(JSON.stringify((await server.apply(exported)).warnings)).toMatch(/shade.*is required.*no secret/);
  expect((await server.apply(exported)).items.map(({ result }) => result)).toEqual(['unchanged', 'unchanged']);
  for (const path of paths) await expect(server.ok('POST', `${path}/resume`)).rejects.toThrow(/required.*no secret/);
  await server.ok('PATCH', '/defaults', { shade: 'dark' });
  await server.apply([secret]);
  for (const path of paths) await server.ok('POST', `${path}/resume`);
});
