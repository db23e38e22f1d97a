// Every route of the OpenAPI document is tried with another project's admin token. A route that is opened to projects and
// takes a body fails here until BODIES says how its body can name what is not the caller's.

import { afterAll, beforeAll, expect, it } from 'vitest';
import { toYaml } from '../../../src/contract/schema/yaml.ts';
import { hardware, script, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { available, Crew, record } from '../jobs/support.ts';
import { neighbours, type Reference, STEP } from './neighbours.ts';
import { newProject } from './support.ts';

let server: TestServer;
let intruder: TestServer;
let theirs: Awaited<ReturnType<typeof neighbours>>;
let routes: { route: string; method: string; path: string; isOpen: boolean; parameters: string[] }[];
const crew = new Crew();

beforeAll(async () => {
  server = await TestServer.start();
  theirs = await neighbours(server, crew);
  await available(server, 'mine', [{}]);
  intruder = await newProject(server, 'mine', { selector: { pool: 'mine' } }, 'admin');
  await intruder.apply([
    template('mine', STEP, { parameters: { token: { secret: true } } }),
    template('image', [{ name: 'write', uses: 'write-image', with: { image: '{{params.image}}' } }], {
      parameters: { image: {} },
    }),
    record('Claim', 'mine', {}),
  ]);
  const { paths } = await (await fetch(`${server.url}/api/v1/openapi.json`)).json();
  routes = Object.entries<object>(paths).flatMap(([url, methods]) =>
    Object.entries(methods)
      .filter(([, operation]) => operation['x-role'])
      .map(([verb, operation]) => {
        const [method, path] = [verb.toUpperCase(), url.replace('/api/v1', '')];
        const parameters = operation.parameters?.map(({ name }) => name) ?? [];
        return { route: `${method} ${path}`, method, path, isOpen: operation['x-in-projects'], parameters };
      }),
  );
});
afterAll(async () => {
  await crew.stop();
  await server.stop();
});

/** A body with one reference, and the collection that the reference is from. */
type Attempt = [collection: string, body: (reference: string) => unknown];

const MINE = 'mine-0';
const renders: Attempt[] = [
  ['hardware', (hardware) => ({ hardware })],
  ['hardware', (other) => ({ hardware: MINE, workers: { other } })],
  ['secrets', (secret) => ({ hardware: MINE, params: { token: { secret, key: 'key' } } })],
];
const workflows: Attempt[] = [
  ...renders.map(([from, body]): Attempt => [from, (reference) => ({ template: 'mine', ...Object(body(reference)) })]),
  ['templates', (template) => ({ template, hardware: MINE })],
  ['images', (image) => ({ template: 'image', hardware: MINE, params: { image } })],
  ['digests', (digest) => ({ template: 'image', hardware: MINE, params: { image: `theirs-own@${digest}` } })],
];
const rollouts: Attempt[] = [
  ['hardware', (machine) => ({ template: 'mine', hardware: [machine] })],
  ['hardware', (pool) => ({ template: 'mine', selector: { pool } })],
  ['claims', (claim) => ({ template: 'mine', claim })],
  ['templates', (template) => ({ template, claim: 'mine' })],
];
const claims: Attempt[] = [
  ['hardware', (pool) => ({ selector: { pool } })],
  ['templates', (template) => ({ template })],
  ['placement-groups', (placementGroup) => ({ placementGroup })],
  ['claims', (other) => ({ template: 'mine', claims: { other } })],
];
const targets = (more: object): Attempt[] => [
  ['hardware', (machine) => ({ hardware: [machine], ...more })],
  ['hardware', (pool) => ({ selector: `pool=${pool}`, ...more })],
];

const SPECS = {
  Secret: { data: { key: 'value' } },
  Template: template('any', STEP).spec,
  Image: { url: 'http://images.invalid/disk.raw' },
  PlacementGroup: { policy: 'affinity', topologyKey: 'rack' },
  Claim: {},
  Workflow: { template: 'mine', hardware: MINE },
  Rollout: { template: 'mine', claim: 'mine' },
};
const PLURALS = {
  secrets: 'Secret',
  templates: 'Template',
  images: 'Image',
  'placement-groups': 'PlacementGroup',
  claims: 'Claim',
  workflows: 'Workflow',
  rollouts: 'Rollout',
};

let made = 0;
const document = (kind: string, spec: unknown, metadata: object = { name: `made-${1000 + made++}` }) => ({
  apiVersion: 'ingot/v1',
  kind,
  metadata,
  spec,
});
const documents = (kind: string): Attempt[] => [
  ['projects', (project) => document(kind, SPECS[kind], { name: 'theirs-own', project })],
  ...({ Workflow: workflows, Rollout: rollouts, Claim: claims }[kind] ?? []).map(
    ([from, spec]): Attempt => [from, (reference) => document(kind, spec(reference))],
  ),
];
const draft = (metadata: object, actions: object[] = STEP) =>
  toYaml(document('Template', template('', actions).spec, metadata));
const drafts: Attempt[] = [['projects', (project) => ({ draft: draft({ name: 'theirs-own', project }) })]];

/** For the routes whose path names no record. */
const BODIES: Record<string, Attempt[]> = {
  ...Object.fromEntries(Object.entries(PLURALS).map(([plural, kind]) => [`POST /${plural}`, documents(kind)])),
  'POST /apply': [
    ...Object.values(PLURALS).flatMap((kind) => documents(kind).slice(0, 1)),
    ['hardware', (name) => hardware(name)],
    ['networks', (name) => document('Network', { cidr: '192.0.2.0/24' }, { name })],
    ['projects', (name) => document('Project', { quota: 1000 }, { name })],
    ['hardware', (name) => ({ apiVersion: 'tinkerbell.org/v1alpha1', kind: 'Hardware', metadata: { name }, spec: {} })],
    ['hardware', (name) => `name,mac\n${name},52:54:ff:ff:ff:01\n`],
  ],
  'POST /rollouts/preview': rollouts.map(([from, spec]) => [from, (reference) => ({ spec: spec(reference) })]),
  'POST /templates/check': [...drafts, ['templates', (replaces) => ({ draft: draft({}), replaces })]],
  'POST /templates/save': [
    ...drafts,
    ['templates', (name) => ({ draft: draft({}), replaces: { name, id: name, revision: 1 } })],
  ],
  'POST /templates/preview': [
    ['hardware', (hardware) => ({ draft: draft({ name: 'new' }), hardware })],
    [
      'secrets',
      (name) => ({ draft: draft({ name: 'new' }, [script('say', `{{secrets.[${name}].key}}`)]), hardware: MINE }),
    ],
  ],
  'POST /hardware/power': targets({ operation: 'off', confirm: true }),
  'POST /hardware/release': targets({ confirm: true }),
  'POST /hardware/reinstall': targets({ confirm: true }),
  'POST /pool/survey': [['hardware', (pool) => ({ selector: `pool=${pool}`, topologyKey: 'pool' })]],
  'PATCH /defaults': [['defaults', (name) => ({ [name]: 'mine' })]],
  'POST /tokens': [['projects', (project) => ({ name: 'spy', role: 'admin', project })]],
  'POST /sign-in-codes': [],
  'DELETE /session': [],
};

/** For the routes whose path names a record. The default is an empty body, which must then pass the route's schema. */
const BODY_FOR_PATH: Record<string, unknown> = {
  ...Object.fromEntries(
    Object.entries(PLURALS).map(([plural, kind]) => [`PUT /${plural}/{name}`, { spec: SPECS[kind] }]),
  ),
  'POST /templates/{name}/render': { hardware: MINE },
  'POST /claims/{name}/remove': { hardware: [MINE], confirm: true },
  'POST /claims/{name}/replace': { hardware: [MINE], confirm: true },
  'POST /hardware/{name}/power': { operation: 'off' },
  'POST /images/{name}/add': { spec: SPECS.Image },
};

/** Bodies for the caller's own record, which name what is not its own. */
const BODIES_FOR_OWN: Record<string, Attempt[]> = {
  'POST /templates/{name}/render': renders,
  'POST /claims/{name}/remove': [['hardware', (machine) => ({ hardware: [machine], confirm: true })]],
  'POST /claims/{name}/replace': [['hardware', (machine) => ({ hardware: [machine], confirm: true })]],
};

/** These make a record of the caller's own, whatever it is called. */
const CREATES = /^PUT |^POST \/images\/\{name\}\/(add|upload)/;

/** A stream is read until it has sent what there is. */
async function send(method: string, path: string, body?: unknown) {
  const isText = typeof body === 'string';
  const response = await fetch(`${server.url}/api/v1${path}`, {
    method,
    headers: { authorization: `Bearer ${intruder.token}`, 'content-type': isText ? 'text/csv' : 'application/json' },
    body: isText ? body : JSON.stringify(body),
  });
  let text = '';
  for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    text += chunk;
    if (/"type":"synced"|"synced":true/.test(text)) break;
  }
  expect(response.status, `${method} ${path}: ${text}`).toBeLessThan(500);
  expect(text, `${method} ${path}`).not.toContain('hidden');
  return { status: response.status, text };
}

/** Sends a request with the real reference and with its twin. The caller must not be able to tell which exists. */
async function compare({ real, twin }: Reference, request: (reference: string) => Parameters<typeof send>) {
  const answers = [];
  for (const reference of [real, twin]) {
    const { status, text } = await send(...request(reference));
    const plain = text
      .replace(/theirs|nobody/g, 'OWNER')
      .replaceAll(reference, 'REFERENCE')
      .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\dT[\d:.]+Z|made-\d+(-[\w-]+)?|"batch":\d+/g, '');
    for (const id of theirs.ids.filter((each) => each !== reference)) expect(text).not.toContain(id);
    // A list or a map that the first request added to is longer after the second.
    answers.push({ status, text: status < 300 && request(reference)[0] === 'PATCH' ? '' : plain });
  }
  expect(answers[0], JSON.stringify(request(real))).toEqual(answers[1]);
  return answers[0].status;
}

function referencesTo(collection: string) {
  expect(theirs.references[collection]?.length, `neighbours.ts must make one of ${collection}`).toBeGreaterThan(0);
  return theirs.references[collection];
}

/** All that the others have, without what changes by itself. */
async function othersState() {
  const exported = (await server.api('GET', '/export')).text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  return {
    records: exported
      .filter(({ metadata: { name, project } }) => project !== 'mine' && name !== MINE)
      .map(({ kind, metadata, spec, status }) => [
        kind,
        metadata.id,
        metadata.revision,
        spec,
        status.state,
        status.claim,
      ]),
    defaults: await server.sql("select name, secrets::text from default_parameters where name not like 'mine/%'"),
    tokens: await server.sql("select id, revoked_at from tokens where project is distinct from 'mine' order by id"),
    power: await server.sql('select count(*) from power_results where hardware_id = any($1)', [theirs.ids]),
  };
}

const fill = (path: string, reference: string) => path.replace(/\{\w+\}/, encodeURIComponent(reference));

async function tryPath({ route, method, path }: (typeof routes)[number]) {
  const body = BODY_FOR_PATH[route] ?? (method === 'POST' ? {} : undefined);
  const query = method === 'DELETE' && routes.some((each) => each.route === `PUT ${path}`) ? '?confirm=true' : '';
  const statuses = [];
  // The first of two workflows or rollouts would make the machine busy for the second.
  const isComparable = ({ real }: Reference) => !/^PUT .(workflows|rollouts)/.test(route) || real.includes('/');
  for (const reference of referencesTo(path.split('/')[1]).filter(isComparable))
    statuses.push(await compare(reference, (value) => [method, fill(path, value) + query, body]));
  return statuses;
}

async function tryBodies(method: string, path: string, attempts: Attempt[] = []) {
  for (const [from, attempt] of attempts)
    for (const reference of referencesTo(from)) await compare(reference, (value) => [method, path, attempt(value)]);
}

// This comes first: once the caller has named the others' records, its own audit log quotes those names.
it("shows nothing of the others' in any list, watch or search", async () => {
  const everyReference = Object.values(theirs.references).flat();
  for (const { path, parameters } of routes.filter(
    ({ method, path, isOpen }) => isOpen && method === 'GET' && !path.includes('{'),
  )) {
    for (const query of parameters.includes('watch') ? ['', '?watch=true'] : ['']) {
      const { status, text } = await send('GET', path + query);
      expect(status, path).toBe(200);
      for (const mark of ['theirs', ...theirs.ids]) expect(text, path).not.toContain(mark);
    }
    const kinds = path === '/events' ? ['Hardware', 'Network', 'Project', ...Object.values(PLURALS)] : [undefined];
    for (const name of parameters.filter((each) => /^(name|hardware|template|mac|claim|actor)$/.test(each)))
      for (const kind of kinds)
        for (const reference of everyReference.filter((_, at) => !kind || at % 3 === 0))
          await compare(reference, (value) => [
            'GET',
            `${path}?${new URLSearchParams({ [name]: value, ...(kind && { kind }) })}`,
          ]);
  }
  // The same reads do find something, for those who may see it.
  expect((await theirs.team.api('GET', '/export')).text).toContain('hidden');
});

it('closes every route that has not been opened to projects, and says which are open', async () => {
  const closed = routes.filter(({ isOpen }) => !isOpen);
  for (const { route, method, path } of closed)
    for (const reference of [MINE, 'theirs-site'])
      expect((await send(method, fill(path, reference), method === 'GET' ? undefined : {})).status, route).toBe(403);
  expect(closed.map(({ route }) => route)).toEqual(
    expect.arrayContaining([
      'PUT /hardware/{name}',
      'POST /hardware/{name}/set-bmc',
      'POST /hardware/{name}/agent-env',
      'POST /hardware/{name}/wipe',
      'GET /networks',
      'PUT /projects/{name}',
      'POST /keys/rotate',
    ]),
  );
  const open = routes.filter(({ isOpen }) => isOpen).map(({ route }) => route);
  expect((await intruder.ok('GET', '/whoami')).may.sort()).toEqual(open.sort());
});

it('refuses every route in another project, and in one that does not exist, alike', async () => {
  for (const { method, path } of routes) {
    const request = (project): Parameters<typeof send> => [method, `${fill(path, 'theirs-own')}?project=${project}`];
    expect(await compare({ real: 'theirs', twin: 'nobody' }, request), path).toBe(403);
  }
});

it("answers every route for the others' records as for none, and changes nothing of theirs", async () => {
  const before = await othersState();
  const open = routes.filter(({ isOpen }) => isOpen);
  const byPath = open.filter(({ path }) => path.includes('{'));
  for (const each of byPath.filter(({ route }) => !CREATES.test(route)))
    expect(new Set(await tryPath(each)), `${each.route} may need a body in BODY_FOR_PATH`).toEqual(new Set([404]));

  for (const { route, method, path } of open.filter((each) => !byPath.includes(each) && each.method !== 'GET')) {
    expect(BODIES[route], `${route} needs an entry in BODIES`).toBeDefined();
    await tryBodies(method, path, BODIES[route]);
  }
  for (const { route, method, path } of byPath) await tryBodies(method, fill(path, 'mine'), BODIES_FOR_OWN[route]);
  // These come last, since the caller then has records with the others' names.
  for (const each of byPath.filter(({ route }) => CREATES.test(route))) await tryPath(each);
  expect(await othersState()).toEqual(before);

  // The log quotes the caller's requests, and must not say whose an id was.
  const { items } = await intruder.client.pages('/audit');
  const byId = items.filter(({ path }) => theirs.ids.some((id) => path.includes(id)));
  expect(byId.length).toBeGreaterThan(20);
  expect(JSON.stringify(byId)).not.toContain('theirs');
});

it("tells a watch nothing of the others' changes", async () => {
  const stop = new AbortController();
  const watch = intruder.client.lines('/templates', { query: { watch: true }, signal: stop.signal });
  while ((await watch.next()).value.type !== 'synced');
  await theirs.team.apply([template('theirs-new', STEP)]);
  await theirs.team.ok('DELETE', '/templates/theirs-new');
  await theirs.team.apply([template('theirs-new', STEP)]);
  await intruder.apply([template('last', STEP)]);
  let { value: event } = await watch.next();
  while (event.type === 'heartbeat') event = (await watch.next()).value;
  expect(event).toMatchObject({ type: 'put', record: { metadata: { name: 'last' } } });
  stop.abort();
});
