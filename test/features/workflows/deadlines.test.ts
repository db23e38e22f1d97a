import { afterAll, afterEach, beforeAll, expect, it } from 'vitest';
import { readHardware } from '../../../src/features/hardware/store.ts';
import { bootWork } from '../../../src/features/workflows/store.ts';
import { Database } from '../../../src/platform/db/database.ts';
import { createLog } from '../../../src/platform/system/log.ts';
import { script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { GATE, scenario, states } from '../../support/workflows.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const held = (more) => script('held', `echo start >> $SCRATCH.ran; ${GATE}; echo end >> $SCRATCH.ran`, more);

it('ends a workflow that nobody starts, so that a later netboot runs nothing', async () => {
  const run = await scenario(server, [held()], { workflow: { startTimeout: '200ms' } });
  expect(await run.ended()).toMatchObject({ state: 'timeout', reason: 'start-timeout', diskWritten: false });
  await run.agent();
  expect((await server.cli(['workflow', 'create', '-t', 'hello', '-r', run.name, '--wait'])).code).toBe(0);
  expect(run.read('ran')).toBe('');
});

it('leads no netboot into the agent between the start deadline and the sweep', async ({ onTestFinished }) => {
  const db = new Database(server.databaseUrl, createLog('silent'));
  onTestFinished(() => db.close());
  const run = await scenario(server, [{ name: 'erase', uses: 'wipe' }]);
  const { hardwareId } = (await run.status()).workers.default;
  // The sweep cannot see what this transaction has not committed.
  await db.transaction(async (tx) => {
    const work = async () => (await bootWork(tx, await readHardware(tx, [hardwareId]))).get(hardwareId);
    expect(await work()).toMatchObject({ bootsAgent: true });
    await tx.query('update assignments set due_at = now() where hardware_id = $1', [hardwareId]);
    expect(await work()).toMatchObject({ bootsAgent: false });
  });
});

it('ends an action that takes too long, stops it, and runs its clean-up', async () => {
  const run = await scenario(server, [
    held({ timeout: '500ms', onFailure: [script('tidy', 'echo tidy >> $SCRATCH.ran')] }),
  ]);
  await run.agent();
  expect(await run.ended()).toMatchObject({ state: 'timeout', reason: 'action-timeout' });
  expect(run.read('ran')).toMatch(/^(start\n)?tidy\n$/);
});

it('ends a workflow that takes too long, though each action is within its own limit', async () => {
  const run = await scenario(server, [held(), script('never', 'true')], { template: { timeout: '1s' } });
  await run.agent();
  const status = await run.ended();
  expect([status.state, status.reason, states(status)]).toEqual([
    'timeout',
    'workflow-timeout',
    ['timeout', 'skipped'],
  ]);
});

it("gives a later action only what is left of the workflow's time", async () => {
  const run = await scenario(server, [script('first', 'true'), held()], { template: { timeout: '1h' } });
  await run.agent();
  await expect.poll(() => run.read('ran')).toBe('start\n');
  const { finishBy, actions } = await run.status();
  run.open();
  expect(Date.parse(finishBy) - Date.parse(actions[0].attempts[0].startedAt)).toBe(3_600_000);
});

it('keeps the deadline with the agent frozen, and records its late report without a change of outcome', async () => {
  const run = await scenario(server, [script('freeze', 'kill -STOP $PPID'), script('never', 'true')], {
    template: { timeout: '2s' },
  });
  const agent = await run.agent();
  const { state, message } = await run.ended();
  agent.child.kill('SIGCONT');
  expect(state).toBe('timeout');
  await expect.poll(async () => (await run.status()).actions[0].attempts[0].lateReport).toBeDefined();
  expect(await run.status()).toMatchObject({ state, message });
});

it('ends a workflow whose agent is silent, counting only while the server could hear', async ({ onTestFinished }) => {
  const own = await TestServer.start({ args: ['--agent-silence', '3s'] });
  onTestFinished(() => own.stop());
  const run = await scenario(own, [held()]);
  const agent = await run.agent();
  await expect.poll(() => run.read('ran')).toBe('start\n');
  await agent.kill('SIGKILL');
  await own.process.kill('SIGKILL');
  await own.sql("update agents set since = now() - interval '1 hour', stream_id = null");
  const restartedAt = Date.now();
  await own.restart();
  const status = await run.ended();
  expect(status).toMatchObject({ state: 'timeout', reason: 'agent-silent' });
  expect(Date.parse(status.finishedAt)).toBeGreaterThan(restartedAt + 3000);
});

it('deletes old output and events, and keeps the attempts', async ({ onTestFinished }) => {
  const own = await TestServer.start({ args: ['--retention', '500ms'] });
  onTestFinished(() => own.stop());
  const run = await scenario(own, [script('talk', `echo hello; ${GATE}`)]);
  await run.agent();
  // The machine's own events go, which shows that pruning has run, while those of the unfinished workflow stay.
  await expect.poll(run.logs).toContain('hello');
  await expect.poll(async () => (await own.ok('GET', '/events?kind=Hardware')).items).toEqual([]);
  expect(await run.logs()).toContain('hello');
  run.open();
  await expect.poll(async () => [await run.logs(), (await own.ok('GET', '/events')).items]).toEqual(['', []]);
  expect((await run.status()).actions[0].attempts[0].exitCode).toBe(0);
});
