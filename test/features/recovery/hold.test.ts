import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { allowsSql } from '../../../src/features/hardware/availability.ts';
import { decideBoot } from '../../../src/features/netboot/decision.ts';
import { findMachines } from '../../../src/features/netboot/machines.ts';
import { signOfRestore } from '../../../src/features/recovery/continuity.ts';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { createDatabase } from '../../support/database.ts';
import { hardware, workflow } from '../../support/records.ts';
import { type ServerOptions, TestServer } from '../../support/server.ts';
import { login, redfish } from '../bmc/support.ts';
import { Node, QUICK } from '../lifecycle/site.ts';

async function start(options?: ServerOptions) {
  const server = await TestServer.start({ args: QUICK, ...options });
  onTestFinished(() => server.stop());
  return server;
}

const statusOf = async (server: TestServer, name: string) => (await server.ok('GET', `/hardware/${name}`)).status;

it('notices a dump that was restored behind its back, and leaves every machine alone until it is resumed', async () => {
  const old = await start();
  const node = new Node('spare');
  node.bmc = await redfish(node);
  onTestFinished(() => node.close());
  const bmc = { address: node.bmc.address, username: login.username, password: { secret: 'rack', key: 'bmc' } };
  const spare = hardware('spare', { bmc, netboot: { script: '#!ipxe\nshell' } }, { rack: 'r1' });
  await old.apply([
    spare,
    hardware('dirty'),
    { kind: 'Secret', metadata: { name: 'rack' }, spec: { data: { bmc: login.password } } },
  ]);
  await expect(old.ok('DELETE', '/secrets/rack')).rejects.toThrow('the BMC password of spare');
  await old.ok('POST', '/hardware/spare/accept', { wipe: false });
  await old.ok('POST', '/hardware/dirty/accept', { confirm: true });
  await expect.poll(async () => (await statusOf(old, 'dirty')).workflow).toMatch(/^wipe-/);
  await old.apply([
    {
      kind: 'Network',
      metadata: { name: 'lan' },
      spec: { cidr: '192.0.2.0/24', interface: 'absent0', dhcp: { mode: 'external' }, discovery: true },
    },
    ...['r-1', 'r-2'].map((name) => hardware(name, {}, { rack: 'r2' })),
    { kind: 'Claim', metadata: { name: 'waiting' }, spec: { count: 2, selector: { rack: 'r1' } } },
  ]);
  await old.apply([
    {
      kind: 'Rollout',
      metadata: { name: 'half' },
      spec: { selector: { rack: 'r2' }, template: 'hello', maxParallel: 1, maxFailures: 2 },
    },
  ]);
  await old.process.kill();
  // As if the backup was made before its BMC was first asked.
  await old.sql('delete from power');

  // Since the backup somebody has put the spare machine to use.
  node.isOn = true;
  const databaseUrl = await createDatabase({ migrated: false });
  const input = execFileSync(join(findPostgres(), 'pg_dump'), [old.databaseUrl]);
  execFileSync(join(findPostgres(), 'psql'), ['-q', databaseUrl], { input });
  const server = await start({ databaseUrl });
  expect(server.process.printed.stderr).toContain('the database was restored or copied');

  expect((await server.ok('GET', '/hardware?held=true')).items).toHaveLength(4);
  expect((await server.ok('GET', '/workflows')).items).toMatchObject(Array(2).fill({ status: { reason: 'restored' } }));
  for (const path of ['/claims/waiting', '/rollouts/half'])
    expect((await server.ok('GET', path)).spec.paused).toBe(true);
  expect((await server.ok('GET', '/networks/lan')).spec.discovery).toEqual({ enabled: false });
  expect(await server.sql(`select from hardware where ${allowsSql('claim')}`)).toEqual([]);
  const [machine] = await findMachines({ query: ({ text }, values) => server.sql(text, values) }, [
    spare.spec.interfaces[0].mac,
  ]);
  const image = { manifest: { loaders: { bios: { name: 'loader' } } }, damage: new Map() };
  expect(decideBoot(machine, { arch: 'x86_64', firmware: 'bios' }, image).boot).toBe('disk');
  await expect(server.apply([workflow('w', { template: 'hello', hardware: 'spare' })])).rejects.toThrow('is held');
  await expect(server.ok('POST', '/hardware/spare/wipe', { confirm: true })).rejects.toThrow('is held');
  expect((await server.cli(['hardware', 'power', 'off', 'spare', '--yes'])).stderr).toContain('is held');
  expect(node.isOn).toBe(true);

  expect((await statusOf(server, 'dirty')).phase).toBe('quarantined');
  expect((await server.ok('POST', '/hardware/dirty/adopt')).status.phase).toBe('in-use');
  await server.ok('POST', '/hardware/resume', { selector: 'rack' });
  await expect.poll(async () => (await statusOf(server, 'spare')).power?.failure).toContain('left on');
  expect(node.isOn).toBe(true);
  expect((await statusOf(server, 'dirty')).heldAt).toBeDefined();
  expect((await server.ok('GET', '/workflows')).items).toHaveLength(2);
});

it("notices a snapshot of the database's files that was put back, but not a crash", async () => {
  const server = await start({ databaseUrl: null });
  const [files, snapshot] = [join(server.dataDir, 'postgres'), join(server.directory, 'snapshot')];
  await server.apply([hardware('node')]);
  await server.process.kill();
  execFileSync('cp', ['-a', files, snapshot]);
  await server.restart();
  await server.process.kill('SIGKILL');
  await server.restart();
  expect((await statusOf(server, 'node')).heldAt).toBeUndefined();
  await server.process.kill();
  execFileSync('sh', ['-c', 'rm -r "$1" && mv "$0" "$1"', snapshot, files]);
  await server.restart();
  expect((await statusOf(server, 'node')).heldAt).toBeDefined();
});

it('notices while it runs', async () => {
  const server = await start();
  await server.apply([hardware('node')]);
  await server.sql(`update settings set value = value::jsonb || '{"count": 0}' where name = 'continuity'`);
  await expect.poll(async () => (await statusOf(server, 'node')).heldAt).toBeDefined();
});

it.each([
  ['another installation', ['x'], ['a'], false],
  ['a restore that another replica has dealt with', ['a', 'b'], ['a'], false],
  ['the same snapshot a second time', ['a'], ['a', 'b'], true],
])('judges %s', (_, stored, seen, restored) => {
  const sign = signOfRestore({ epochs: stored, count: 1, place: 'p' }, 'p', { epochs: seen, count: 9, place: 'p' });
  expect(Boolean(sign)).toBe(restored);
});
