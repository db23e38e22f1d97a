import { expect, onTestFinished } from 'vitest';
import { dirtyDisk, MiB } from '../../support/image-files.ts';
import { counter } from '../../support/per-file.ts';
import type { TestServer } from '../../support/server.ts';

const nextMachine = counter();

/** A new machine with a pending workflow of these actions. `run` lets the agent do it. */
export async function plannedWorkflow(server: TestServer, actions: object[], spec: object = {}) {
  const count = nextMachine();
  const name = `node-${count}`;
  const mac = `52:54:00:00:00:${count.toString(16).padStart(2, '0')}`;
  const tasks = [{ name: 'install', actions: actions.map((action, at) => ({ name: `step ${at + 1}`, ...action })) }];
  const { warnings } = await server.apply([
    { kind: 'Hardware', metadata: { name }, spec: { interfaces: [{ mac }], ...spec } },
    { kind: 'Template', metadata: { name }, spec: { tasks } },
    { kind: 'Workflow', metadata: { name }, spec: { template: name, hardware: name } },
  ]);
  const run = async (through = server, { disk = dirtyDisk(16 * MiB), disks = [`/dev/sda=${disk}`], env = {} } = {}) => {
    const agent = await through.startAgent(name, disks, env);
    onTestFinished(() => void agent.kill());
    const status = async () => (await through.ok('GET', `/workflows/${name}`)).status;
    await expect.poll(async () => (await status()).finishedAt, { interval: 100 }).toBeDefined();
    return { disk, status: await status() };
  };
  return { name, warnings, run };
}

export const plannedInstall = (server: TestServer, input: object, spec: object = {}) =>
  plannedWorkflow(server, [{ uses: 'write-image', with: input }], spec);

export async function leftovers(server: TestServer) {
  const rows = await server.sql(
    'select id from image_contents c where not exists (select from images where content_id = c.id)',
  );
  return rows.length;
}
