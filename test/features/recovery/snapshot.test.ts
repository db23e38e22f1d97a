import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { libraryStatus } from '../../support/boot-port.ts';
import { createDatabase } from '../../support/database.ts';
import { hardware, workflow } from '../../support/records.ts';
import { type ServerOptions, TestServer } from '../../support/server.ts';

async function start(options?: ServerOptions) {
  const server = await TestServer.start(options);
  onTestFinished(() => server.stop());
  await server.apply([hardware('node'), hardware('other'), workflow('w', { template: 'hello', hardware: 'node' })]);
  return server;
}

const statusOf = async (server: TestServer, path: string) => (await server.ok('GET', path)).status;
const restore = ({ dataDir }: TestServer, ...args: string[]) => ['restore', '--data-dir', dataDir, ...args];

it('holds every machine after restore --snapshot, with the private cluster', async () => {
  const server = await start({ databaseUrl: null });
  const snapshot = join(server.directory, 'snapshot');
  await server.process.kill();
  execFileSync('cp', ['-a', server.dataDir, snapshot]);
  await server.restart();
  await server.process.kill();
  execFileSync('sh', ['-c', 'rm -r "$1" && mv "$0" "$1"', snapshot, server.dataDir]);

  expect(await server.cli(restore(server, '--snapshot'))).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Now start the server'),
  });
  await server.restart();
  expect((await statusOf(server, '/hardware/other')).heldAt).toBeDefined();
  expect((await statusOf(server, '/workflows/w')).reason).toBe('restored');
});

it('does so for a server that runs already, and refuses where there is no Ingot', async () => {
  const server = await start();
  const snapshot = (url?: string, ...more: string[]) =>
    server.cli(restore(server, '--snapshot', ...more), { env: { DATABASE_URL: url } });
  expect((await snapshot(await createDatabase({ migrated: false }))).stderr).toContain('holds no Ingot');
  expect((await snapshot()).stderr).toContain('there is no database in');
  expect((await snapshot(server.databaseUrl, 'ingot.tar')).stderr).toContain('either the file');
  expect((await statusOf(server, '/hardware/other')).heldAt).toBeUndefined();
  expect((await snapshot(server.databaseUrl)).code).toBe(0);
  await expect.poll(async () => (await statusOf(server, '/hardware/other')).heldAt).toBeDefined();
});

/** Has a server's clock run this many minutes ahead. */
const ahead = (minutes: number) =>
  `--import=data:text/javascript,${encodeURIComponent(`const {now} = Date; Date.now = () => now() + ${minutes} * 60000`)}`;

it("notices such a start from an agent's credential, once, and not after a plain outage", async () => {
  const env = { NODE_OPTIONS: '' };
  const server = await start({ databaseUrl: null, env });
  const restartAt = async (minutes: number, meanwhile?: () => unknown) => {
    await server.process.kill();
    meanwhile?.();
    env.NODE_OPTIONS = ahead(minutes);
    await server.restart();
  };
  /** Asks for a part of an image, as an agent does, and says whether the machines are then held. */
  const holdsAfter = async (agent: Record<string, string>) => {
    await libraryStatus(server, agent, `/images/blobs/sha256:${'0'.repeat(64)}`);
    return (await statusOf(server, '/hardware/node')).heldAt !== undefined;
  };
  const snapshot = join(server.directory, 'snapshot');
  const early = await server.agentEnv('other');
  await restartAt(10, () => execFileSync('cp', ['-a', server.dataDir, snapshot]));
  const late = await server.agentEnv('other');
  expect([await holdsAfter(early), await holdsAfter(late)]).toEqual([false, false]);

  await restartAt(20, () => execFileSync('sh', ['-c', 'rm -r "$1" && mv "$0" "$1"', snapshot, server.dataDir]));
  const unsigned = { ...late, INGOT_AGENT_TOKEN: late.INGOT_AGENT_TOKEN.slice(0, -1) };
  expect([await holdsAfter(early), await holdsAfter(unsigned)]).toEqual([false, false]);
  await server.startAgent('other', [], late);
  await expect.poll(async () => (await statusOf(server, '/hardware/node')).heldAt).toBeDefined();
  expect((await statusOf(server, '/workflows/w')).reason).toBe('restored');
  await server.ok('POST', '/hardware/resume', { hardware: ['node', 'other'] });
  expect(await holdsAfter(late)).toBe(false);
});
