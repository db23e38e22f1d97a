import { afterAll, beforeAll, expect, it } from 'vitest';
import { seeded } from '../../support/random.ts';
import { TestServer } from '../../support/server.ts';
import { available, plain, record } from '../jobs/support.ts';

let replicas: TestServer[];
beforeAll(async () => {
  const first = await TestServer.start();
  replicas = [first, await TestServer.start({ databaseUrl: first.databaseUrl, dataDir: first.dataDir })];
});
afterAll(async () => {
  for (const copy of replicas.toReversed()) await copy.stop();
});

const claimAll = (prefix: string, specs: object[]) =>
  Promise.all(
    specs.map((spec, at) => replicas[at % 2].api('POST', '/claims', record('Claim', `${prefix}-${at}`, spec))),
  );

it('gives nine simultaneous claims a machine each, and a tenth none', async () => {
  await available(replicas[0], 'nine', plain(9));
  const selector = { pool: 'nine' };
  const answers = await claimAll(
    'nine',
    plain(9).map(() => ({ selector })),
  );
  expect(new Set(answers.map(({ body }) => body.status.members[0].hardware)).size).toBe(9);
  const [tenth] = await claimAll('tenth', [{ selector }]);
  expect(tenth.body.status).toMatchObject({ state: 'pending', message: 'needs 1 machine: 9 match, 0 are free' });
});

it('keeps owners single and policies whole under 200 claims on 100 machines', async () => {
  const [server] = replicas;
  const names = await available(
    server,
    'crowd',
    plain(100).map((_, at) => ({ rack: `r${at % 10}` })),
  );
  const groups = {
    one: { policy: 'anti-affinity' },
    two: { policy: 'anti-affinity', maxPerDomain: 2 },
    near: { policy: 'affinity' },
    loose: { policy: 'soft-anti-affinity' },
  };
  await server.apply(
    Object.entries(groups).map(([name, spec]) => record('PlacementGroup', name, { ...spec, topologyKey: 'rack' })),
  );
  const random = seeded('claims');
  const specs = plain(200).map(() => ({
    selector: { pool: 'crowd' },
    count: random.pick([1, 1, 1, 2, 3]),
    placementGroup: random.pick([...Object.keys(groups), undefined]),
  }));
  const answers = await claimAll('crowd', specs);
  expect(answers.filter(({ status }) => status !== 201).map(({ text }) => text)).toEqual([]);

  const claims = (await server.ok('GET', '/claims?limit=1000')).items.filter(({ metadata }) =>
    /^crowd/.test(metadata.name),
  );
  const machines = (await server.ok('GET', '/hardware?selector=pool=crowd&limit=1000')).items;
  // What each client was told still holds, so no machine was promised twice.
  const promised = answers.flatMap(({ body }) =>
    body.status.members.map(({ hardware }) => `${hardware} ${body.metadata.name}`),
  );
  expect(promised.sort()).toEqual(
    machines.map(({ metadata, status }) => `${metadata.name} ${status.claim?.name}`).sort(),
  );
  for (const { spec, status } of claims) expect(status.members).toHaveLength(status.state === 'bound' ? spec.count : 0);

  const racksOf = (group) =>
    claims
      .filter(({ spec }) => spec.placementGroup === group)
      .flatMap(({ status }) => status.members.map(({ hardware }) => names.indexOf(hardware) % 10));
  const mostInOneRack = (racks) => Math.max(...racks.map((rack) => racks.filter((each) => each === rack).length));
  expect(mostInOneRack(racksOf('one'))).toBe(1);
  expect(mostInOneRack(racksOf('two'))).toBeLessThanOrEqual(2);
  expect(racksOf('two').length).toBeGreaterThan(2);
  expect(new Set(racksOf('near')).size).toBe(1);
  for (const { process } of replicas) expect(process.printed.stderr).not.toMatch(/cannot move|error/i);
});
