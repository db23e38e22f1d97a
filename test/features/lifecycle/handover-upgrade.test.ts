import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../../src/platform/system/package.ts';
import { workflow } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { login } from '../bmc/support.ts';
import { disk, hardware, installed, inventory, setStatus, statusOf } from './support.ts';
import { diskFile, reaches, team, until } from './teams.ts';

// Rows as version 0.1.0 left them, put through the migration that came after it.

let server: TestServer;
const envs: Record<string, Record<string, string>> = {};

const wipe = (fields: object = {}) => {
  const now = new Date().toISOString();
  return {
    id: 'a1',
    reason: 'release',
    state: 'done',
    requestedAt: now,
    finishedAt: now,
    workflow: 'wipe-1',
    ...fields,
  };
};

beforeAll(async () => {
  server = await TestServer.start();
  const [red, gone] = [await team(server, 'red'), await team(server, 'gone')];
  const bmc = (host: number) => ({ bmc: { address: `ipmi://192.0.2.${host}`, ...login } });
  await server.apply([
    ...['kept', 'revoked', 'released', 'wiping'].map((name) => hardware(name)),
    hardware('their-bmc', bmc(1), {}, { installed }),
    hardware('our-bmc', bmc(2), {}, { installed }),
  ]);
  envs.kept = await red.ok('POST', '/hardware/kept/agent-env');
  envs.revoked = await gone.ok('POST', '/hardware/revoked/agent-env');
  envs.released = await red.ok('POST', '/hardware/released/agent-env');
  await red.ok('POST', '/hardware/their-bmc/set-bmc', { password: 'theirs' });
  await server.ok('POST', '/hardware/our-bmc/set-bmc', { password: 'ours' });
  await red.ok('POST', '/workflows', workflow('before', { template: 'hello', hardware: 'released' }));
  await red.ok('POST', '/workflows/before/cancel');
  await server.ok('POST', '/hardware/wiping/accept', { confirm: true, quick: true });
  await until(async () => (await statusOf(server, 'wiping')).wipe.workflowId);
  await until(async () => (await server.sql('select from audit where status is null')).length === 0);
  await server.process.kill();

  const erasure = { device: '/dev/sda', serial: 'S1', wwn: '', method: 'quick', at: installed.at, workflow: 'wipe-1' };
  await setStatus(server, 'released', {
    ...{ standing: 'accepted', wipe: wipe(), erasures: [erasure] },
    inventory: inventory({ disks: [disk('/dev/sda', 'S1')] }),
  });
  await server.sql(`
    update hardware set status = status - 'ownerChanges' #- '{wipe,quick}';
    update tokens set revoked_at = now() where name = 'gone';
    drop table process_credentials, bmc_password_changes;
    alter table boot_credentials drop released_at;
    ${readFileSync(packagePath('migrations/009_handover.sql'), 'utf8')}`);
  await server.restart();
});
afterAll(() => server.stop());

test('a credential of agent-env goes on, unless its token was revoked or its machine released', async () => {
  await (await server.startAgent('kept', [], envs.kept)).said(/connected to/);
  for (const name of ['revoked', 'released'])
    expect((await (await server.startAgent(name, [], envs[name])).exited).stderr).toContain('this credential ended');
});

test('a machine that was wiped says that this was quick, and repeats nothing from before', async () => {
  expect((await server.cli(['hardware', 'list'])).stdout).toMatch(/released .* available \(quick wipe only\)/);
  const reinstall = await server.api('POST', '/hardware/released/reinstall', { confirm: true });
  expect(reinstall.body.message).toContain('nothing from before a wipe');
  expect((await server.api('POST', '/workflows/before/retry')).body.message).toContain('released has been wiped since');
});

test('a wipe that had begun ends as the quick one that it is', async () => {
  await server.startAgent('wiping', [diskFile(server, 'W1').flag]);
  expect((await reaches(server, 'wiping', 'available')).wipe).toMatchObject({ quick: true, result: 'quick' });
});

test("a BMC password that an operator set during a machine's use is known to be theirs", async () => {
  expect((await statusOf(server, 'their-bmc')).ownerChanges).toEqual({ bmcPassword: true });
  expect(await statusOf(server, 'our-bmc')).not.toHaveProperty('ownerChanges');
});
