import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { sql } from '../../support/database.ts';
import { script } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { scenario } from '../../support/workflows.ts';

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

const scrape = async () => (await fetch(`${server.url}/metrics`)).text();

function promtool(args: string[], input = '') {
  const { status, stdout, stderr } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
}

it('gives metrics that promtool accepts, with all that the example alerts use', async () => {
  const run = await scenario(server, [script('a', 'exit 1')]);
  await run.agent();
  await run.ended();
  await expect.poll(scrape).toContain('ingot_workflows_recently_ended{state="failed"} 1');
  const text = await scrape();
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      'ingot_database_up 1',
      'ingot_hardware{phase="registered"} 1',
      'ingot_agents_connected 1',
      'ingot_http_requests_total{method="POST",route="/api/v1/apply",status="200"} 1',
    ]),
  );
  expect(text).not.toContain(run.name);
  promtool(['check', 'metrics'], text);
  for (const name of readFileSync('deploy/alerts.yaml', 'utf8').match(/ingot_\w+/g))
    expect(text).toContain(`# TYPE ${name} `);
  promtool(['test', 'rules', 'test/apps/server/alerts.yaml']);
});

it('is not ready while its database is read-only or away', async () => {
  const name = /test_\w+/.exec(server.databaseUrl)[0];
  const alter = async (change: string) => {
    await sql(process.env.INGOT_TEST_POSTGRES, `alter database ${name} ${change}`);
    await sql(
      process.env.INGOT_TEST_POSTGRES,
      'select pg_terminate_backend(pid) from pg_stat_activity where datname = $1',
      [name],
    );
  };
  const readiness = async () => {
    const response = await fetch(`${server.url}/readyz`);
    return `${response.status} ${await response.text()}`;
  };
  await alter('set default_transaction_read_only = on');
  await expect.poll(readiness).toMatch(/^503 .*is read-only/);
  await alter('reset all');
  await expect.poll(readiness).toMatch(/^200/);
  await alter('allow_connections false');
  await expect.poll(readiness).toMatch(/^503/);
  await expect.poll(scrape).toContain('ingot_database_up 0');
});
