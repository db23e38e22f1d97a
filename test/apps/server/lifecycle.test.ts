import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { createDatabase, sql } from '../../support/database.ts';
import { INGOT } from '../../support/processes.ts';
import { hardware } from '../../support/records.ts';
import { launchWarm } from '../../support/runners.ts';
import { TestServer } from '../../support/server.ts';

function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'ingot-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

async function start(options) {
  const server = await TestServer.start(options);
  onTestFinished(() => server.stop());
  return server;
}

const ANY_PORTS = { INGOT_API_ADDR: '127.0.0.1:0', INGOT_AGENT_ADDR: '127.0.0.1:0', INGOT_BOOT_ADDR: '127.0.0.1:0' };

async function failedStart(env) {
  const directory = scratch();
  const options = { env: { INGOT_DATA_DIR: directory, XDG_STATE_HOME: directory, ...ANY_PORTS, ...env } };
  const { code, stderr } = await launchWarm(INGOT, ['server'], options, directory).exited;
  expect(code).toBe(1);
  expect(stderr.trim().split('\n')).toHaveLength(1);
  return stderr;
}

describe('the private database', () => {
  it('is taken over after a crash, started again when it dies, and stopped on SIGTERM', async () => {
    // Too long for a socket's path, with a space, and below a directory that only its owner may enter.
    const dataDir = join(scratch(), 'a data directory', 'x'.repeat(100));
    const server = await start({ databaseUrl: null, dataDir, fastSweeps: true });
    const pidFile = join(dataDir, 'postgres/data/postmaster.pid');
    const postmaster = () => Number.parseInt(readFileSync(pidFile, 'utf8'), 10);
    expect(statSync(join(dataDir, 'admin.token')).mode & 0o777).toBe(0o600);
    await server.apply([hardware('kept')]);
    await server.ok('DELETE', '/templates/hello');
    expect(await failedStart({ INGOT_DATA_DIR: dataDir })).toContain(
      `another server (process ${server.process.child.pid}) is using`,
    );

    const [first, token] = [postmaster(), server.token];
    await server.process.kill('SIGKILL');
    await server.restart();
    expect([postmaster(), server.token]).toEqual([first, token]);

    process.kill(first, 'SIGQUIT');
    await expect.poll(() => existsSync(pidFile) && postmaster() !== first).toBe(true);
    await expect.poll(async () => (await server.api('GET', '/hardware/kept')).status).toBe(200);
    const templates = (await server.ok('GET', '/templates')).items.map(({ metadata }) => metadata.name);
    expect([templates.includes('linux'), templates.includes('hello')]).toEqual([true, false]);

    const watch = server.client.lines('/hardware', { query: { watch: true } });
    await watch.next();
    await (await server.startAgent('kept')).said(/connected/);
    expect((await server.process.kill()).code).toBe(0);
    expect(existsSync(pidFile)).toBe(false);
  });

  it('says how to install PostgreSQL of the version that the data needs', () => {
    const path = process.env.PATH;
    onTestFinished(() => {
      process.env.PATH = path;
    });
    process.env.PATH = '';
    expect(() => findPostgres(8)).toThrow('apt-get install postgresql-8');
  });
});

it.each(['--api-addr', '--metadata-addr', '--tinkerbell-agent-addr'])(
  'waits for the port of %s while an outgoing connection holds it',
  async (flag) => {
    const far = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void far.close());
    await once(far, 'listening');
    const curl = spawn('curl', ['--silent', '--noproxy', '*', `http://127.0.0.1:${far.address().port}`]);
    onTestFinished(() => void curl.kill());
    const [connection] = await once(far, 'connection');

    const directory = scratch();
    const databaseUrl = await createDatabase();
    const env = { INGOT_DATA_DIR: directory, XDG_STATE_HOME: directory, DATABASE_URL: databaseUrl, ...ANY_PORTS };
    const server = launchWarm(INGOT, ['server', flag, `127.0.0.1:${connection.remotePort}`], { env }, databaseUrl);
    onTestFinished(() => server.kill());
    await expect.poll(() => server.printed.stderr).toContain('an outgoing connection holds the port');
    expect(server.printed.stdout).not.toContain('Ingot is ready');
    connection.resetAndDestroy();
    await server.said(/Ingot is ready/);
  },
);

describe('a start that cannot work', () => {
  it.each(['api', 'agent', 'boot'])('names a busy %s port and its flag', async (name) => {
    const { addresses, databaseUrl } = await start({});
    const message = await failedStart({
      DATABASE_URL: databaseUrl,
      [`INGOT_${name.toUpperCase()}_ADDR`]: addresses[name],
    });
    expect(message).toBe(
      `error: cannot listen on ${addresses[name]}: the port is in use. Choose another with --${name}-addr\n`,
    );
  });

  it('names a database that is missing or unreachable, and never its password', async () => {
    const missing = process.env.INGOT_TEST_POSTGRES.replace('/postgres?', '/absent?');
    expect(await failedStart({ DATABASE_URL: missing })).toContain('createdb absent');
    const unreachable = await failedStart({ DATABASE_URL: `postgres://me:marker@localhost/x?host=${scratch()}` });
    expect(unreachable).toContain('Check DATABASE_URL');
    expect(unreachable).not.toContain('marker');
  });

  it('refuses a schema from a newer version', async () => {
    const url = await createDatabase();
    await sql(url, "insert into knex_migrations (name, batch) values ('999_future.sql', 2)");
    expect(await failedStart({ DATABASE_URL: url })).toContain('a newer Ingot has upgraded this database');
  });
});

it('lets two replicas start together on an empty database', async () => {
  const databaseUrl = await createDatabase({ migrated: false });
  const [one, two] = await Promise.all([start({ databaseUrl }), start({ databaseUrl })]);
  await one.apply([hardware('shared')]);
  // The authority and the credential come from the other replica.
  const agent = await one.startAgent('shared', [], { INGOT_AGENT_SERVER: two.addresses.agent });
  expect((await agent.said(/connected to (\S+)/))[1]).toBe(two.addresses.agent);
});

it('stops on SIGTERM while clients hold connections and say nothing', async () => {
  const server = await start({ newProcesses: true });
  const [host, port] = server.addresses.agent.split(':');
  await once(
    connect(Number(port), host).on('error', () => {}),
    'connect',
  );
  await server.launchCli(['workflow', 'list']).exited;
  expect((await server.process.kill()).code).toBe(0);
}, 60_000);
