import { load } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';

let server: TestServer;
let gone: TestServer;
beforeAll(async () => {
  [server, gone] = await Promise.all([TestServer.start(), TestServer.start()]);
  await gone.stop();
  await server.apply([
    ...['idle', 'broken', 'spare'].map((name) => hardware(name)),
    template('failing', [script('a', 'exit 3')]),
    workflow('waiting', { template: 'hello', hardware: 'idle' }),
    workflow('failing', { template: 'failing', hardware: 'broken' }),
  ]);
  await server.startAgent('broken');
});
afterAll(() => server.stop());

async function failure(line: string, env?: Record<string, string>) {
  const { code, stdout, stderr } = await server.cli([...line.split(' '), '-o', 'json'], { env });
  return { exit: code, error: JSON.parse(stderr), result: stdout && JSON.parse(stdout) };
}

test.each([
  ['workflow get absent', 1, 'not_found', 'there is no workflow "absent"'],
  ['apply -f none.yaml', 1, 'invalid', 'cannot read none.yaml'],
  ['hardware wipe spare', 1, 'confirmation_required', 'spare'],
  ['workflow create -t hello -r idle', 1, 'conflict', 'has an unfinished workflow'],
  ['workflow create -t hello', 2, 'usage', '--hardware'],
  ['hardwar list', 2, 'usage', 'Did you mean hardware'],
  ['workflow wait waiting --timeout soon', 2, 'usage', 'such as 30s'],
  ['workflow cancel', 2, 'usage', 'name a workflow'],
])('`%s` exits with %i and gives the error %s as JSON', async (line, exit, code, message) => {
  expect(await failure(line)).toEqual({
    exit,
    error: { code, message: expect.stringContaining(message), problems: expect.any(Array) },
    result: '',
  });
});

test('a server that is down and a bad token have a code each', async () => {
  expect(await failure('hardware list', { INGOT_URL: gone.url })).toMatchObject({
    exit: 1,
    error: { code: 'unavailable' },
  });
  expect(await failure('hardware list', { INGOT_TOKEN: 'wrong' })).toMatchObject({
    exit: 1,
    error: { code: 'unauthenticated' },
  });
});

test('a wait that runs out is told from a workflow that fails, and both still print the workflow', async () => {
  expect(await failure('workflow wait waiting --timeout 100ms')).toMatchObject({
    exit: 1,
    error: { code: 'wait_timeout' },
    result: { status: { state: 'pending' } },
  });
  expect(await failure('workflow wait failing')).toMatchObject({
    exit: 1,
    error: { code: 'workflow_failed' },
    result: { status: { state: 'failed' } },
  });
});

test('a claim and a rollout that do not get there have their codes', async () => {
  await server.apply([hardware('member', {}, { job: 'roll' })]);
  await server.startAgent('member');
  expect((await server.cli('rollout create rolling -l job=roll -t failing --yes'.split(' '))).code).toBe(0);
  expect(await failure('rollout wait rolling')).toMatchObject({ exit: 1, error: { code: 'rollout_stopped' } });
  await server.ok('POST', '/claims', { metadata: { name: 'wanting' }, spec: { template: 'hello' } });
  expect(await failure('claim wait wanting --timeout 100ms')).toMatchObject({ error: { code: 'wait_timeout' } });
  await server.apply([{ kind: 'Claim', metadata: { name: 'wanting' }, spec: { template: 'hello', paused: true } }]);
  expect(await failure('claim wait wanting')).toMatchObject({ exit: 1, error: { code: 'claim_stopped' } });
});

test('with -o yaml the error is YAML', async () => {
  const { code, stdout, stderr } = await server.cli(['workflow', 'get', 'absent', '-o', 'yaml']);
  expect([code, stdout, load(stderr)]).toMatchObject([1, '', { code: 'not_found' }]);
});

test('a person gets a usage error once, as text, and help is no failure', async () => {
  expect(await server.cli(['hardware', 'list', '--nope'])).toMatchObject({
    code: 2,
    stderr: "error: unknown option '--nope'\n",
  });
  expect(await server.cli(['hardware', '--help', '-o', 'json'])).toMatchObject({ code: 0, stderr: '' });
});
