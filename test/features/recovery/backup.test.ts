import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it, onTestFinished } from 'vitest';
import { postgresClient } from '../../../src/features/recovery/programs.ts';
import { withConnection } from '../../../src/platform/db/link.ts';
import { createDatabase, sql } from '../../support/database.ts';
import { INGOT } from '../../support/processes.ts';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { launchWarm } from '../../support/runners.ts';
import { type ServerOptions, TestServer } from '../../support/server.ts';

const directory = mkdtempSync(join(tmpdir(), 'ingot-test-'));
afterAll(() => rmSync(directory, { recursive: true }));

async function start(options?: ServerOptions) {
  const server = await TestServer.start(options);
  onTestFinished(() => server.stop());
  return server;
}

const ingot = (args: string[], DATABASE_URL?: string) => launchWarm(INGOT, args, { env: { DATABASE_URL } }).exited;
const exported = async (server: TestServer) => JSON.parse((await server.cli(['export', '-o', 'json'])).stdout).items;
const essence = ({ kind, metadata: { name, labels }, spec }) => ({ kind, name, labels, spec });

it('brings back all records, secrets, images and tokens after the data directory is destroyed', async () => {
  const server = await start({ databaseUrl: null });
  const [file, got, disk] = ['all.tar', 'got', 'disk.raw'].map((name) => join(directory, name));
  await server.apply([
    { kind: 'Secret', metadata: { name: 'site' }, spec: { data: { word: 'sesame' } } },
    hardware('node', {}, { rack: 'r1' }),
    template('tell', [script('tell', `echo {{secrets.site.word}} > ${got}`)]),
    workflow('unfinished', { template: 'tell', hardware: 'node' }),
  ]);
  writeFileSync(disk, Buffer.alloc(1 << 20, 'ingot').fill(Buffer.from([0x55, 0xaa]), 510, 512));
  expect((await server.cli(['image', 'add', 'os', disk])).code).toBe(0);
  const { token } = await server.ok('POST', '/tokens', { name: 'alice', role: 'viewer' });
  const [before, adminToken, image] = [await exported(server), server.token, await server.ok('GET', '/images/os')];
  const issuedBefore = await server.agentEnv('node');

  expect(await ingot(['backup', file, '--data-dir', server.dataDir])).toMatchObject({ code: 0, stderr: '' });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect((await ingot(['restore', file, '--data-dir', server.dataDir, '--yes'])).stderr).toContain('Stop it');
  await server.process.kill();
  rmSync(server.dataDir, { recursive: true });
  expect(await ingot(['restore', file, '--data-dir', server.dataDir])).toMatchObject({ code: 0, stderr: '' });
  await server.restart();

  expect(server.token).toBe(adminToken);
  expect((await exported(server)).map(essence)).toEqual(before.map(essence));
  expect(await server.ok('GET', '/images/os')).toEqual(image);
  expect((await server.api('GET', '/whoami', undefined, { authorization: `Bearer ${token}` })).body.name).toBe('alice');
  expect((await server.ok('GET', '/workflows/unfinished')).status).toMatchObject({
    state: 'cancelled',
    reason: 'restored',
  });
  await expect(server.ok('POST', '/workflows/unfinished/retry')).rejects.toThrow('ingot hardware resume node');
  expect((await server.cli(['hardware', 'resume', '--all'])).stdout).toBe('node: resumed as registered\n');
  await server.ok('POST', '/workflows/unfinished/retry');
  await server.startAgent('node', [], issuedBefore);
  await expect.poll(() => readFileSync(got, 'utf8')).toBe('sesame\n');

  const empty = await start();
  expect((await empty.cli(['apply', '-f', '-'], { input: (await server.cli(['export'])).stdout })).code).toBe(0);
  expect((await exported(empty)).map(essence)).toEqual(before.map(essence));
});

it('replaces a database only when told to, and leaves it alone if the backup is damaged', async () => {
  const cluster = process.env.INGOT_TEST_POSTGRES;
  const owner = `owner_${process.pid}`;
  await sql(cluster, `create role ${owner} login`);
  await sql(cluster, `create database ${owner} owner ${owner}`);
  const databaseUrl = cluster.replace('ingot@', `${owner}:p%40ss@`).replace('/postgres?', `/${owner}?`);
  const server = await start({ databaseUrl });
  const [file, cut, damaged] = ['own.tar', 'cut.tar', 'damaged.tar'].map((name) => join(directory, name));
  const restore = (from: string, ...flags: string[]) =>
    ingot(['restore', from, '--data-dir', server.dataDir, ...flags], databaseUrl);
  const names = async () => (await server.sql('select name from hardware order by name')).map(({ name }) => name);
  await server.apply([hardware('old')]);
  expect((await ingot(['backup', file, '--data-dir', directory], databaseUrl)).stderr).toContain('lacks the key');
  await ingot(['backup', file, '--data-dir', server.dataDir], databaseUrl);
  await server.apply([hardware('new')]);
  expect((await restore(file, '--yes')).stderr).toContain('Stop every replica first');
  await server.process.kill();

  expect((await restore(file)).stderr).toContain('pass --yes');
  cpSync(file, cut);
  truncateSync(cut, statSync(file).size >> 1);
  expect((await restore(cut, '--yes')).stderr).toContain('not a whole file');
  execFileSync('mkfifo', [`${cut}.pipe`]);
  expect((await restore(`${cut}.pipe`, '--yes')).stderr).toContain('not an ordinary file');
  const members = execFileSync('tar', ['-xvf', file], { cwd: directory, encoding: 'utf8' }).trim().split('\n');
  truncateSync(join(directory, 'database.dump'), statSync(join(directory, 'database.dump')).size - 300);
  execFileSync('tar', ['-cf', damaged, ...members], { cwd: directory });
  expect((await restore(damaged, '--yes')).stderr).toContain('the database is as it was');
  expect(await names()).toEqual(['new', 'old']);

  expect(await restore(file, '--yes')).toMatchObject({ code: 0, stderr: '' });
  expect(await names()).toEqual(['old']);
});

it("keeps the database's password out of a client's arguments", async () => {
  const fake = join(directory, 'pg_fake');
  writeFileSync(fake, '#!/bin/sh\necho "$PGPASSWORD $*" >&2; exit 1\n', { mode: 0o755 });
  const PATH = process.env.PATH;
  process.env.PATH = `${directory}:${PATH}`;
  const cluster = process.env.INGOT_TEST_POSTGRES;
  onTestFinished(() => {
    process.env.PATH = PATH;
  });
  for (const url of [cluster.replace('ingot@', 'ingot:p%40ss@'), `${cluster}&password=p%40ss`]) {
    const run = withConnection(url, (client) => postgresClient('pg_fake', 1, [], client).ended);
    await expect(run).rejects.toThrow(/^p@ss --no-password --dbname=(?!.*p(@|%40)ss).*user='ingot'/);
  }
});

it('refuses to back up a database that no server has used', async () => {
  const { stderr } = await ingot(['backup', directory], await createDatabase({ migrated: false }));
  expect(stderr).toContain('holds no Ingot');
});
