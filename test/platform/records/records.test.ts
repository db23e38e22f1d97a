import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

const names = async (query) =>
  (await server.ok('GET', `/hardware?${query}`)).items.map(({ metadata }) => metadata.name);
const withMac = (name, mac, more = {}) => hardware(name, { interfaces: [{ mac, ...more }] });

describe('apply', () => {
  it('refuses a file whole, with the line, the field and the intended name of each problem', async () => {
    const { status, body } = await server.api(
      'POST',
      '/apply',
      `apiVersion: ingot/v1
kind: Hardware
metadata: {name: fine}
spec: {interfaces: [{mac: "02:00:00:00:00:01"}]}
---
apiVersion: ingot/v1
kind: Hardware
metadata: {name: broken}
spec:
  firmware: ufei
  interfaces:
    - mac: 02:00:00:00:00
      adress: 192.0.2.1/24
---
kind: Templat
`,
    );
    expect(status).toBe(400);
    expect(body).toEqual({
      code: 'invalid',
      message: '4 problems; nothing was stored',
      problems: [
        { line: 10, field: 'spec.firmware', message: '"ufei" is not allowed here', hint: 'Did you mean "uefi"?' },
        { line: 12, field: 'spec.interfaces[0].mac', message: expect.stringContaining('is not a MAC address') },
        { line: 13, field: 'spec.interfaces[0].adress', message: 'unknown field', hint: 'Did you mean "address"?' },
        { line: 15, field: 'kind', message: 'unknown kind "Templat"', hint: 'Did you mean "Template"?' },
      ],
    });
    expect((await server.api('GET', '/hardware/fine')).status).toBe(404);
  });

  it('stores nothing when the last document fails against the database, or on a dry run', async () => {
    const refused = await server.api('POST', '/apply', [
      hardware('never'),
      workflow('never', { template: 'linxu', hardware: 'never' }),
    ]);
    expect(refused.body.problems).toMatchObject([{ field: 'spec.template', hint: 'Did you mean "linux"?' }]);
    const dry = await server.ok('POST', '/apply?dryRun=true', [
      workflow('never', { template: 'hello', hardware: 'never' }),
      hardware('never'),
    ]);
    expect(dry.items.map(({ result }) => result)).toEqual(['created', 'created']);
    expect((await server.api('GET', '/hardware/never')).status).toBe(404);
  });

  it('counts revisions of spec and labels alone, and refuses a stale one', async () => {
    const record = hardware('rev');
    const apply = async (metadata) =>
      (await server.api('POST', '/apply', { ...record, metadata: { name: 'rev', ...metadata } })).body;
    expect((await apply({})).items[0]).toMatchObject({ result: 'created', revision: 1 });
    expect((await apply({})).items[0]).toMatchObject({ result: 'unchanged', revision: 1 });
    expect((await apply({ labels: { a: 1 }, revision: 1 })).items[0]).toMatchObject({ result: 'updated', revision: 2 });
    expect(await apply({ labels: { a: 2 }, revision: 1 })).toMatchObject({
      code: 'conflict',
      message: expect.stringContaining('at revision 2'),
    });
  });

  it('gives one record to racers that create the same name', async () => {
    const record = hardware('raced');
    const results = await Promise.all(Array.from({ length: 6 }, () => server.apply([record])));
    expect(results.filter(({ items }) => items[0].result === 'created')).toHaveLength(1);
  });

  it.each([
    ['', 'no body'],
    ['# only a comment\n', 'holds no records'],
    ['just text', 'must be a mapping'],
    ['a: "\\0"\nkind: Hardware', 'problems'],
  ])('refuses the body %j', async (body, message) => {
    const response = await server.api('POST', '/apply', body);
    expect(response.status).toBe(400);
    expect(response.body.message).toMatch(new RegExp(`${message}|holds no records`));
  });

  it('names the file and the line of a NUL', async () => {
    const json = JSON.stringify(hardware('nul', { tinkerbell: { note: 'a\0b' } }), null, 2);
    const { stderr } = await server.cli(['apply', '-f', '-'], { input: json });
    const line = json.split('\n').findIndex((text) => text.includes('"note"')) + 1;
    expect(stderr).toContain(`:${line}: spec.tinkerbell.note: text must be valid Unicode, with no NUL`);
  });

  it('goes on past unknown fields to the other problems of a document, and counts it as refused', async () => {
    const holder = hardware('holder');
    await server.apply([holder]);
    const { body } = await server.api('POST', '/apply?dryRun=true', [
      template('slips', [
        { name: 'a', uses: 'run', wiht: { script: 'true' } },
        { name: 'b', uses: 'rebot' },
      ]),
      hardware('twin', { ...holder.spec, colour: 'red' }),
      hardware('painted', { colour: 'red' }),
    ]);
    expect(body.problems.map(({ field }) => field).sort()).toEqual([
      'spec.colour',
      'spec.colour',
      'spec.interfaces[0].mac',
      'spec.tasks[0].actions[0].wiht',
      'spec.tasks[0].actions[1].uses',
    ]);
    expect(body.message).not.toContain('would be created');
  });

  it('refuses a NUL with a message', async () => {
    expect((await server.api('POST', '/apply', hardware('nul', {}, { a: 'x\0' }))).body).toMatchObject({
      code: 'invalid',
    });
    expect((await server.api('GET', '/hardware/a%00b')).body).toMatchObject({ code: 'invalid' });
  });
});

describe('hardware', () => {
  it('is found by any of its MACs in any spelling, its address and its id', async () => {
    const interfaces = [{ mac: 'AA:BB:CC:00:00:01', address: '192.0.2.50/24' }, { mac: 'aabb.cc00.0002' }];
    const {
      items: [{ id }],
    } = await server.apply([hardware('found', { interfaces })]);
    for (const reference of ['aa-bb-cc-00-00-01', 'AABBCC000002', '192.0.2.50', id]) {
      expect((await server.ok('GET', `/hardware/${reference}`)).metadata.name).toBe('found');
    }
    expect(await names('mac=AA:BB:CC:00:00:02')).toEqual(['found']);
    expect(await names('ip=192.0.2.51')).toEqual([]);
  });

  it('refuses a MAC or an address twice, and names its holder', async () => {
    await server.apply([withMac('holder', '02:00:00:00:01:01', { addresses: ['2001:db8::1/64'] })]);
    const refusal = async (record) => (await server.api('POST', '/apply', record)).body.message;
    expect(await refusal(withMac('other', '02-00-00-00-01-01'))).toBe('02:00:00:00:01:01 belongs to holder');
    expect(await refusal(withMac('other', '02:00:00:00:01:02', { address: '2001:DB8:0::1/48' }))).toBe(
      '2001:db8::1 belongs to holder',
    );
    expect(
      await refusal(hardware('other', { interfaces: [{ mac: '020000000103' }, { mac: '02:00:00:00:01:03' }] })),
    ).toContain('listed twice');
  });

  it('lets exactly one of several racers have a MAC', async () => {
    const racers = await Promise.all(
      [1, 2, 3, 4, 5].map((n) => server.api('POST', '/hardware', withMac(`racer-${n}`, '02:00:00:00:02:01'))),
    );
    expect(racers.map(({ status }) => status).sort()).toEqual([201, 409, 409, 409, 409]);
  });

  it('lets two machines swap their MACs in one file', async () => {
    await server.apply([withMac('left', '02:00:00:00:03:01'), withMac('right', '02:00:00:00:03:02')]);
    await server.apply([withMac('left', '02:00:00:00:03:02'), withMac('right', '02:00:00:00:03:01')]);
    expect(await names('mac=02:00:00:00:03:01')).toEqual(['right']);
  });

  it('never shows a BMC password, and keeps it and the protection when they are left out', async () => {
    const record = hardware('guarded', {
      protected: true,
      bmc: { address: 'ipmi://192.0.2.111', password: 'marker-password' },
    });
    await server.apply([record]);
    const shown = await server.ok('GET', '/hardware/guarded');
    expect(JSON.stringify(shown)).not.toContain('marker-password');
    const bare = { ...record, spec: { interfaces: record.spec.interfaces, bmc: { address: 'ipmi://192.0.2.111' } } };
    for (const again of [shown, bare]) expect((await server.apply([again])).items[0].result).toBe('unchanged');
    expect(await server.sql("select secrets from hardware where name = 'guarded'")).toEqual([
      { secrets: { bmcPassword: expect.stringMatching(/^sealed:/) } },
    ]);
    expect((await server.api('DELETE', '/hardware/guarded')).body.message).toContain('is protected');
  });
});

describe('lists', () => {
  beforeAll(() =>
    server.apply(
      [1, 2, 3, 4, 5].map((n) =>
        hardware(`list-${n}`, {}, { set: 'list', rack: `r${n % 3}`, ...(n === 4 && { gpu: "it's" }) }),
      ),
    ),
  );

  it('pages through all records once', async () => {
    const first = await server.ok('GET', '/hardware?selector=set=list&limit=3');
    const second = await server.ok('GET', `/hardware?selector=set=list&limit=2&after=${first.next}`);
    expect([...first.items, ...second.items].map(({ metadata }) => metadata.name)).toEqual([
      'list-1',
      'list-2',
      'list-3',
      'list-4',
      'list-5',
    ]);
    expect(second.next).toBeUndefined();
  });

  it.each([
    ['rack=r1', [1, 4]],
    ['rack!=r1', [2, 3, 5]],
    ['gpu', [4]],
    ["gpu=it's", [4]],
    ['!gpu,rack in (r0, r1)', [1, 3]],
    ['rack notin (r0,r1)', [2, 5]],
  ])('selects %s', async (selector, expected) => {
    expect(await names(`selector=${encodeURIComponent(`set=list,${selector}`)}`)).toEqual(
      expected.map((n) => `list-${n}`),
    );
  });

  it.each(['selector==x', 'limit=0', 'selectr=a', 'mac=nope'])('refuses ?%s', async (query) => {
    expect((await server.api('GET', `/hardware?${query}`)).body.code).toBe('invalid');
  });

  it('streams what is there, then each change, and a record that leaves the selection as deleted', async () => {
    const record = hardware('watched', {}, { watch: 'me' });
    await server.apply([record]);
    const events = server.client.lines('/hardware', { query: { watch: true, selector: 'watch=me' } });
    const next = async () => (await events.next()).value;
    const {
      record: {
        metadata: { id },
      },
    } = await next();
    expect(await next()).toEqual({ type: 'synced' });
    await server.ok('POST', '/hardware/watched/protect');
    expect(await next()).toMatchObject({ type: 'put', record: { spec: { protected: true } } });
    await server.apply([{ ...record, metadata: { name: 'watched' } }]);
    expect(await next()).toEqual({ type: 'delete', id });
    await events.return();
  });
});

describe('templates', () => {
  it('keeps a waiting workflow on its revision, and keeps that revision', async () => {
    await server.apply([
      hardware('rev-node'),
      template('changing', [script('a', 'echo one')]),
      workflow('pinned', { template: 'changing', hardware: 'rev-node' }),
    ]);
    await server.apply([template('changing', [script('a', 'echo two')])]);
    expect((await server.ok('GET', '/workflows/pinned')).status.template).toMatchObject({
      revision: 1,
      latestRevision: 2,
    });
    const old = await server.ok('POST', '/templates/changing/render', { hardware: 'rev-node', templateRevision: 1 });
    expect(old.tasks[0].actions[0].with.script).toBe('echo one');

    expect((await server.api('DELETE', '/templates/changing')).body.message).toContain(
      'the unfinished workflow pinned',
    );
    await server.ok('POST', '/workflows/pinned/cancel');
    const { metadata } = await server.ok('DELETE', '/templates/changing');
    expect(await server.sql('select revision from template_revisions where template_id = $1', [metadata.id])).toEqual([
      { revision: 1 },
    ]);
  });

  it("takes a site's default before the template's, and the workflow's before both", async () => {
    await server.apply([
      hardware('defaults'),
      template('defaults', [script('a', 'x{{params.greeting}}')], {
        parameters: { greeting: { default: 'template' } },
      }),
    ]);
    const rendered = async (params) =>
      (await server.ok('POST', '/templates/defaults/render', { hardware: 'defaults', params })).tasks[0].actions[0].with
        .script;
    await server.ok('PATCH', '/defaults', { greeting: 'site', unrelated: 1 });
    expect([await rendered(), await rendered({ greeting: 'own' })]).toEqual(['xsite', 'xown']);
    await server.ok('DELETE', '/defaults/greeting');
    expect(await rendered()).toBe('xtemplate');
  });
});
