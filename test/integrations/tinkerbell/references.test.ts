import { expect, onTestFinished, test } from 'vitest';
import { bmcPartsController } from '../../../src/integrations/tinkerbell/files/bmc-store.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { applyFiles, newMac, resource, templateOf, useServer } from './support.ts';

const server = useServer();
const apply = (files: Parameters<typeof applyFiles>[1], query?: string) => applyFiles(server(), files, query);
const hardware = (name: string, spec: object = {}) =>
  resource('Hardware', name, { interfaces: [{ dhcp: { mac: newMac() } }], ...spec });

test.each([
  ['a name in lower case', 'Upper', hardware('upper'), false],
  ['a name in lower case, with the named machine stored earlier', 'Stored', hardware('stored'), true],
  ["another machine's agentID", 'named', hardware('other', { agentID: 'named' }), false],
])("a Workflow's hardwareRef prefers the exact name to %s", async (_, name, other, isStored) => {
  const named = hardware(name);
  if (isStored) await apply({ named });
  const { problems } = await apply({
    other,
    ...(!isStored && { named }),
    template: templateOf('run', [{ image: 'r.example/a' }]),
    workflow: resource('Workflow', name, { templateRef: 'run', hardwareRef: name }),
  });
  expect(problems).toEqual([]);
  expect((await server().ok('GET', `/workflows/${name}`)).status.workers.default.hardware).toBe(name);
});

test('a Machine and its Secret are deleted after a week, unless a Hardware refers to them', async () => {
  const parts = (name: string) => [
    resource('Machine', name, { connection: { host: '127.0.0.1', authSecretRef: { name: `${name}-login` } } }),
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: `${name}-login` },
      stringData: { username: 'u', password: 'p' },
    },
  ];
  await apply({ parts: ['used', 'unused', 'recent'].flatMap(parts) });
  // As a record of Ingot's own it gets no `bmc`, so the server calls none.
  const tinkerbell = { spec: { bmcRef: { name: 'used' } } };
  await server().apply([
    { kind: 'Hardware', metadata: { name: 'user' }, spec: { interfaces: [{ mac: newMac() }], tinkerbell } },
  ]);
  await server().sql("update tinkerbell_bmc_parts set updated_at = now() - interval '8 days' where name !~ 'recent'");

  const db = new Database(server().databaseUrl, createLog('silent'));
  onTestFinished(() => db.close());
  await bmcPartsController(db).run({ signal: new AbortController().signal });
  const left = await server().sql('select name from tinkerbell_bmc_parts');
  expect(left.map(({ name }) => name).sort()).toEqual(['recent', 'recent-login', 'used', 'used-login']);
});
