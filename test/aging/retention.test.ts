import { closeSync, openSync, readFileSync, symlinkSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { rotateLog } from '../../src/platform/system/log-file.ts';
import { installed, phaseOf, setStatus } from '../features/lifecycle/support.ts';
import { hardware, script, template, workflow } from '../support/records.ts';
import { TestServer } from '../support/server.ts';

// The server is restarted with other settings.
const args: string[] = [];
let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start({ args });
});
afterAll(() => server.stop());

const count = async (rows: string) => (await server.sql(`select count(*)::int from ${rows}`))[0].count;
const names = async () => (await server.ok('GET', '/workflows')).items.map(({ metadata }) => metadata.name).sort();

async function restartWith(...flags: string[]) {
  await server.process.kill();
  args.splice(0, args.length, ...flags);
  await server.restart();
}

async function runWorkflow(name: string, machine: string) {
  await server.apply([workflow(name, { template: 'talk', hardware: machine })]);
  await expect.poll(async () => (await server.ok('GET', `/workflows/${name}`)).status.state).toBe('success');
}

const age = () =>
  server.sql(`
    update workflows set created_at = '2001-01-01', status = jsonb_set(status::jsonb, '{finishedAt}', '"2001-01-01T00:00:00.000Z"');
    update events set at = '2001-01-01'; update audit set at = '2001-01-01'; update attempt_output set at = '2001-01-01'`);

it('removes no record unasked, then only those that no machine needs, and erasure records never', async () => {
  await server.apply([hardware('kept'), hardware('sold'), template('talk', [script('talk', 'echo hello')])]);
  const disk = join(server.directory, 'disk.img');
  writeFileSync(disk, Buffer.alloc(4 << 20, 'payroll'));
  await server.startAgent('kept');
  for (const name of ['a-old', 'a-operator', 'a-operator-last', 'b-account', 'c-install', 'd-later', 'e-last'])
    await runWorkflow(name, 'kept');
  await setStatus(server, 'kept', { installed: { ...installed, workflow: 'c-install' } });
  await server.sql(
    `update workflows set status = jsonb_set(status::jsonb, '{actions,0,uses}', '"bmc-user"') where name = 'b-account'`,
  );
  // A release changes a BMC password that is in a Secret if it finds a workflow of an operator.
  await server.sql(
    `update workflows set status = jsonb_set(status::jsonb, '{startedBy}', '"olga"') where name like 'a-operator%'`,
  );
  await server.startAgent('sold', [`/dev/sda=${disk},serial=DISK-1`]);
  await server.ok('POST', '/hardware/sold/accept', { confirm: true, quick: true });
  await expect.poll(() => phaseOf(server, 'sold')).toBe('available');
  await server.ok('POST', '/hardware/sold/retire', { confirm: true });
  await expect.poll(() => phaseOf(server, 'sold')).toBe('retired');
  await server.stopClients();

  await age();
  const records = () => Promise.all(['workflows', 'events', 'audit'].map(count));
  const before = await records();
  expect(await count('attempt_output')).toBeGreaterThan(0);
  await restartWith();
  await expect.poll(() => count('attempt_output')).toBe(0);
  expect(await records()).toEqual(before);

  await restartWith('--workflow-retention', '30d', '--audit-retention', '30d');
  const needed = ['a-operator-last', 'b-account', 'c-install', 'd-later', 'e-last'];
  await expect.poll(names).toEqual([...needed, expect.stringMatching(/^retire-sold/)]);
  await expect.poll(() => count("audit where at < '2002-01-01'")).toBe(0);
  expect([await count("events where name = 'a-old'"), (await count("events where name = 'e-last'")) > 0]).toEqual([
    0,
    true,
  ]);
  expect(await (await fetch(`${server.url}/metrics`)).text()).toContain('ingot_workflows{state="success"} 6\n');

  await server.ok('DELETE', '/hardware/sold');
  await restartWith('--retention', '1ms', '--workflow-retention', '1ms', '--audit-retention', '1ms');
  await expect.poll(names).toEqual(needed);
  await expect.poll(() => count('events')).toBe(0);
  for (const choice of [['--history'], ['--history', 'sold'], ['--serial', 'DISK-1']])
    expect((await server.cli(['hardware', 'erasures', ...choice, '-o', 'csv'])).stdout).toMatch(
      /^hardware,device,serial,result,method,time,detail\nsold,\/dev\/sda,DISK-1,cleared,quick,.*\nsold,\/dev\/sda,DISK-1,erased,zero,.*\n$/,
    );
  expect((await server.ok('GET', '/erasures?hardware=kept')).items).toEqual([]);
  expect(await server.cli(['hardware', 'erasures', '--history', 'kepd'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Did you mean "kept"?'),
  });
});

it('bounds a log that its program keeps open, and follows no link', async () => {
  const path = join(server.directory, 'program.log');
  await rotateLog(path, 20);
  const log = openSync(path, 'a');
  writeSync(log, 'first line\n');
  await rotateLog(path, 20);
  writeSync(log, 'second line\nthird line\n');
  await rotateLog(path, 20);
  writeSync(log, 'fourth line\n');
  closeSync(log);
  expect([`${path}.1`, path].map((file) => readFileSync(file, 'utf8'))).toEqual(['third line\n', 'fourth line\n']);
  symlinkSync(path, `${path}.link`);
  await expect(rotateLog(`${path}.link`, 1)).rejects.toThrow('ELOOP');
});
