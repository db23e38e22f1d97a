import { afterAll, afterEach, beforeAll, expect, it } from 'vitest';
import { noop } from '../../../src/contract/protocol/actions/noop.ts';
import { wipe } from '../../../src/contract/protocol/actions/wipe.ts';
import { AgentMessage, Outcome, Result } from '../../../src/contract/protocol/wire.ts';
import { implement } from '../../../worker-agent/src/actions/action.ts';
import { grpcDialer } from '../../../worker-agent/src/loop/stream.ts';
import { hardware, script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { simulateAgent } from '../../support/simulated-agent.ts';
import { GATE, scenario } from '../../support/workflows.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const held = (more) => script('held', `echo start >> $SCRATCH.ran; echo before; ${GATE}; echo after`, more);
const last = script('last', 'echo last >> $SCRATCH.ran');

/** A stream that a test speaks on by hand. */
async function speakAs(name, bootId, token?) {
  const env = await server.agentEnv(name);
  const heard = [];
  const stream = grpcDialer(env.INGOT_AGENT_CA, token ?? env.INGOT_AGENT_TOKEN)(env.INGOT_AGENT_SERVER, (message) =>
    heard.push(message),
  );
  stream.send(AgentMessage.fromPartial({ hello: { bootId }, ready: true }));
  const all = (field) => heard.map((message) => message[field]).filter(Boolean);
  const next = async (field, count = 1) => {
    await expect.poll(() => all(field).length).toBeGreaterThanOrEqual(count);
    return all(field)[count - 1];
  };
  return { ...stream, all, next };
}

const success = (attemptId) => Result.fromPartial({ attemptId, outcome: Outcome.OUTCOME_SUCCESS });

it('runs an action once that ends while the server is dead, and followers carry on', async () => {
  const run = await scenario(server, [held(), last]);
  const agent = await run.agent();
  const logs = server.launchCli(['workflow', 'logs', '-f', run.name]);
  const wait = server.launchCli(['workflow', 'wait', run.name]);
  await logs.said(/before/);
  await expect.poll(() => wait.printed.stderr).toContain('running');
  await server.process.kill('SIGKILL');
  run.open();
  await agent.said(/"held" done/);
  await server.restart();
  expect((await wait.exited).code).toBe(0);
  expect((await logs.exited).stdout).toBe('==> main / held\nbefore\nafter\n');
  expect(run.read('ran')).toBe('start\nlast\n');
});

it('runs an action once whose result was stored just before the server died unheard', async ({ onTestFinished }) => {
  const run = await scenario(server, [
    { name: 'write', uses: 'wipe' },
    { name: 'after', uses: 'noop' },
  ]);
  const ran = [];
  let killed: Promise<unknown> | undefined;
  const agent = simulateAgent(await server.agentEnv(run.name), {
    actions: [wipe, noop].map((definition) => implement(definition, async () => void ran.push(definition.name))),
    wrap: (dial) => (address, receive) =>
      dial(address, (message) => {
        if (message.stored && !killed) killed = server.process.kill('SIGKILL');
        else receive(message);
      }),
  });
  onTestFinished(() => agent.powerOff());
  await expect.poll(() => killed !== undefined).toBe(true);
  await killed;
  await server.restart();
  expect([(await run.ended()).state, ran]).toEqual(['success', ['wipe', 'noop']]);
});

it('moves an agent to a replica that it has only heard of, which hears of work made on the first', async ({
  onTestFinished,
}) => {
  const other = await TestServer.start({ databaseUrl: server.databaseUrl });
  onTestFinished(() => other.stop());
  const run = await scenario(server, [held(), last]);
  // It is given that copy's address alone.
  const agent = await other.startAgent(run.name);
  await expect.poll(() => run.read('ran')).toBe('start\n');
  await other.process.kill('SIGKILL');
  run.open();
  expect([(await run.ended()).state, run.read('ran')]).toEqual(['success', 'start\nlast\n']);
  expect(agent.printed.stdout).toContain(`connected to ${server.addresses.agent}`);
  await other.restart();
  expect((await other.cli(['workflow', 'create', '-t', 'hello', '-r', run.name, '--wait'])).code).toBe(0);
});

it.each([
  [{}, 'failed', 'start\n'],
  [{ retries: 3 }, 'failed', 'start\n'],
  [{ repeatable: true }, 'success', 'start\nstart\nlast\n'],
])('after a restart of the machine in an action with %j, the workflow is %s', async (settings, state, ran) => {
  const run = await scenario(server, [held(settings), last]);
  const first = await run.agent();
  await expect.poll(() => run.read('ran')).toBe('start\n');
  await first.kill('SIGKILL');
  await expect.poll(async () => (await run.status()).message).toContain('the agent has been silent since');
  run.open();
  await run.agent();
  const status = await run.ended();
  expect([status.state, status.actions[0].attempts[0].state, run.read('ran')]).toEqual([state, 'interrupted', ran]);
  if (state === 'failed') expect(status.message).toContain('restarted in the middle of it, and it is not repeatable');
});

it('gives the same attempt again when a dispatch was lost, and acknowledges a result again when that was', async () => {
  const run = await scenario(server, [{ name: 'leave', uses: 'reboot' }, last]);
  const first = await speakAs(run.name, 'boot-1');
  const { attemptId } = await first.next('action');
  await server.process.kill('SIGKILL');
  await server.restart();
  const second = await speakAs(run.name, 'boot-1');
  expect((await second.next('action')).attemptId).toBe(attemptId);
  second.send({ result: success(attemptId), ready: true });
  second.send({ result: success(attemptId), ready: true });
  expect(await second.next('stored', 2)).toBe(attemptId);
  // The boot that was told to reboot gets nothing more, even if it asks.
  expect(second.all('action')).toHaveLength(1);
  expect((await run.status()).actions.map(({ attempts }) => attempts.length)).toEqual([1, 0]);

  const next = await speakAs(run.name, 'boot-2');
  expect((await next.next('action')).name).toBe('last');
  expect(await (await speakAs(run.name, 'boot-1')).ended).toMatchObject({
    final: true,
    reason: expect.stringContaining('a later boot'),
  });
  next.close('done');
});

it("takes no report and no output for another machine's action, and no made-up credential", async () => {
  const run = await scenario(server, [last]);
  await server.apply([hardware('stranger')]);
  const own = await speakAs(run.name, 'boot');
  const { attemptId } = await own.next('action');
  const stranger = await speakAs('stranger', 'boot');
  stranger.send({ output: { attemptId, offset: 0, data: Buffer.from('forged') }, result: success(attemptId) });
  await stranger.next('stored');
  expect([(await run.status()).state, await run.logs(), stranger.all('action')]).toEqual(['running', '', []]);

  const [id] = (await server.agentEnv(run.name)).INGOT_AGENT_TOKEN.split('.');
  const [, signature] = (await server.agentEnv('stranger')).INGOT_AGENT_TOKEN.split('.');
  expect(await (await speakAs(run.name, 'boot', `${id}.${signature}`)).ended).toMatchObject({ final: true });
  for (const stream of [own, stranger]) stream.close('done');
});

it('is not trusted by an agent that has the authority of another installation', async ({ onTestFinished }) => {
  const other = await TestServer.start();
  onTestFinished(() => other.stop());
  await other.apply([hardware('elsewhere')]);
  const run = await scenario(server, [last]);
  const agent = await run.agent([], { INGOT_AGENT_CA: (await other.agentEnv('elsewhere')).INGOT_AGENT_CA });
  await agent.said(new RegExp(`no link to ${server.addresses.agent}: .*certificate`));
  expect((await run.status()).state).toBe('pending');
});
