import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { workflows } from '../../src/apps/client/index.ts';
import { INGOT } from '../support/processes.ts';
import { hardware, template } from '../support/records.ts';
import { TestServer } from '../support/server.ts';
import { simulateAgent } from '../support/simulated-agent.ts';
import { nextVersion } from './next-version.ts';

it('upgrades two replicas one after the other under load, and loses no workflow', async () => {
  const first = await TestServer.start();
  const servers = [first, await TestServer.start({ databaseUrl: first.databaseUrl })];
  const names = Array.from({ length: 8 }, (_, index) => `node-${index}`);
  const steps = ['a', 'b', 'c'].map((name) => ({ name, uses: 'noop' }));
  await first.apply([...names.map((name) => hardware(name)), template('steps', steps)]);
  const addresses = servers.map(({ addresses }) => addresses.agent);
  const agents = await Promise.all(
    names.map(async (name) => simulateAgent(await first.agentEnv(name), { servers: addresses })),
  );
  let loading = true;
  let abandoned = false;
  onTestFinished(async () => {
    abandoned = true;
    await Promise.all([...agents.map((agent) => agent.powerOff()), ...servers.map((server) => server.stop())]);
  });

  const viaEither = async (call) => {
    for (let turn = 0; ; turn++) {
      try {
        return await call(servers[turn % 2].client);
      } catch (error) {
        if (error.code !== 'unavailable' || abandoned) throw error;
        await sleep(50);
      }
    }
  };
  let created = 0;
  const load = Promise.all(
    names.map(async (machine) => {
      while (loading) {
        const name = `run-${++created}`;
        await viaEither((client) =>
          client.create(workflows, { metadata: { name }, spec: { template: 'steps', hardware: machine } }, name),
        );
        while (/pending|running/.test((await viaEither((client) => client.get(workflows, name))).status.state))
          await sleep(100);
      }
    }),
  );
  const moreWork = (goal = created + 16) =>
    Promise.race([load, (async () => await expect.poll(() => created).toBeGreaterThan(goal))()]);

  const program = nextVersion(join(first.directory, 'next'));
  for (const server of servers) {
    await moreWork();
    await server.process.kill();
    server.program = program;
    await server.restart();
  }
  await moreWork();
  loading = false;
  await load;

  const { items } = await first.client.list(workflows);
  expect(items).toHaveLength(created);
  expect(new Set(items.map(({ status }) => status.state))).toEqual(new Set(['success']));
  expect(new Set(items.flatMap(({ status }) => status.actions.map(({ attempts }) => attempts.length)))).toEqual(
    new Set([1]),
  );

  await first.process.kill();
  first.program = INGOT;
  await expect(first.restart()).rejects.toThrow('a newer Ingot has upgraded this database');
});
