import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { MASK } from '../../../src/contract/schema/record.ts';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { readKeys } from '../../../src/platform/secrets/key-file.ts';
import { AGENT, launch } from '../../support/processes.ts';
import { hardware, script, template, workflow } from '../../support/records.ts';
import { type ServerOptions, TestServer } from '../../support/server.ts';
import { GATE, scenario } from '../../support/workflows.ts';

async function start(options?: ServerOptions) {
  const server = await TestServer.start(options);
  onTestFinished(() => server.stop());
  return server;
}

const keyFile = (server: TestServer) => join(server.dataDir, 'encryption.key');
/** The agents' keys, and the stock templates' user-data. */
const valuesOfANewSite = async (server: TestServer) => (await server.ok('GET', '/keys')).items[0].values;
const secret = (name: string, data: object) => ({ kind: 'Secret', metadata: { name }, spec: { data } });
const use = script('use', '', {
  with: { script: 'echo "$VALUE" > $SCRATCH.got', env: { VALUE: '{{secrets.site.token}}' } },
});

/** What an action gets for secrets.site.token. Scenarios are numbered across servers. */
async function delivered(server: TestServer) {
  const run = await scenario(server, [use]);
  await run.agent();
  expect((await run.ended()).state).toBe('success');
  return run.read('got').trim();
}

/** Of these processes and all below them. */
function commandLines(pids: unknown[]): string[] {
  const read = (path: string) => (existsSync(path) ? readFileSync(path, 'latin1') : '');
  return pids.flatMap((pid) => {
    try {
      return [
        read(`/proc/${pid}/cmdline`),
        ...commandLines(read(`/proc/${pid}/task/${pid}/children`).match(/\d+/g) ?? []),
      ];
    } catch {
      return [];
    }
  });
}

it('delivers secrets to an action, and shows them in no output, log, dump or process argument', async () => {
  const marker = `marker${Math.random().toString(36).slice(2)}`;
  const server = await start({ args: ['--log-level', 'debug'], newProcesses: true });
  const seen: unknown[] = [
    await server.cli(['secret', 'set', 'site', 'token=@-', '-o', 'yaml'], { input: `${marker}-a\n` }),
  ];
  seen.push(await server.cli(['secret', 'set', 'site', 'other=@-'], { input: `${marker}-b` }));
  const params = { inline: `${marker}-c`, referred: { secret: 'site', key: 'other' } };
  const text = `echo {{secrets.site.token}} {{params.referred}} {{params.inline}} | tee $SCRATCH.got\n${GATE}\necho "k={{params.inline}}" >> $INGOT_OUTPUT`;
  const run = await scenario(
    server,
    [script('leak', text), script('fail', 'echo {{secrets.site.token}} >&2; exit 1')],
    {
      template: {
        parameters: { inline: { secret: true }, referred: { secret: true } },
        cloudInit: { userData: { password: '{{secrets.site.token}}' } },
      },
      workflow: { params },
    },
  );
  await server.apply([
    hardware('with-bmc', { bmc: { address: 'ipmi://127.0.0.1:9', username: 'u', password: `${marker}-d` } }),
  ]);
  const agent = await run.agent();
  await expect.poll(() => run.read('got')).toBe(`${marker}-a ${marker}-b ${marker}-c\n`);
  const processes = commandLines([server.process.child.pid, agent.child.pid]);
  expect(processes.length).toBeGreaterThan(2);
  seen.push(processes);
  run.open();
  expect((await run.ended()).state).toBe('failed');
  expect(await run.logs()).toContain(`${MASK} ${MASK} ${MASK}`);

  seen.push(await server.ok('POST', `/templates/${run.name}/render`, { hardware: run.name, params }));
  seen.push(await server.api('POST', `/templates/${run.name}/render`, `{"params": {"inline": ${marker}}}`));
  seen.push(await server.api('POST', '/apply', `kind: Secret\nspec: {data: {a: "${marker}}}`));
  seen.push(await server.api('POST', '/secrets', secret('bad', { a: [marker] })));
  for (const path of ['secrets', 'hardware', 'workflows', 'events', 'audit', `workflows/${run.name}/logs`])
    seen.push((await server.api('GET', `/${path}`)).text);
  const dump = execFileSync(join(findPostgres(), 'pg_dump'), [server.databaseUrl], { encoding: 'utf8' });
  expect(dump).toContain('sealed:');
  // How a P-256 private key begins, in PKCS #8 and base64.
  expect(dump).not.toContain('MIGHAgEAMBMGByqGSM49');
  const all = JSON.stringify([seen, dump, server.process.printed, agent.printed]);
  for (const spelling of [marker, Buffer.from(marker).toString('hex')]) expect(all).not.toContain(spelling);

  const exported = [await server.ok('GET', '/secrets/site'), await server.ok('GET', `/workflows/${run.name}`)];
  expect(exported[1].spec.params).toEqual({ ...params, inline: MASK });
  expect((await server.apply(exported)).items).toMatchObject([{ result: 'unchanged' }, { result: 'unchanged' }]);
  expect(await delivered(server)).toBe(`${marker}-a`);
});

it('refuses a reference that leads nowhere, and clear text in the column', async () => {
  const server = await start();
  const { warnings } = await server.apply([secret('site', { token: MASK }), hardware('m'), template('t', [use])]);
  expect(warnings).toMatchObject([{ field: 'spec.data.token' }]);
  const { body } = await server.api('POST', '/workflows', workflow('w', { template: 't', hardware: 'm' }));
  expect(body.problems).toMatchObject([{ hint: 'Store it with: ingot secret set site token=@FILE' }]);
  await server.apply([
    hardware('b', { bmc: { address: 'ipmi://127.0.0.1:9', password: { secret: 'site', key: 'bmc' } } }),
  ]);
  await server.api('POST', '/hardware/b/check-bmc');
  expect((await server.ok('GET', '/hardware/b')).status.power.message).toContain('ingot secret set site bmc=@FILE');
  await expect(server.apply([template('all', [script('a', '{{json secrets}}')])])).rejects.toThrow('named in full');
  await expect(server.sql(`update hardware set secrets = '{"bmcPassword": "clear"}'`)).rejects.toThrow(
    'sealed_secrets',
  );
});

it('rotates the key under a replica on the same host, which finds it by itself', async () => {
  const first = await start();
  // Two secrets, and for each the memory of what its file gave.
  const values = (await valuesOfANewSite(first)) + 4;
  await first.apply([
    secret('site', { token: 'one' }),
    hardware('m', { bmc: { address: 'ipmi://127.0.0.1:9', password: 'p' } }),
  ]);
  const second = await start({ databaseUrl: first.databaseUrl });
  const issuedBefore = await first.agentEnv('m');
  const { items: prepared } = await first.ok('POST', '/keys/rotate', { prepare: true });
  expect(prepared).toMatchObject([
    { state: 'current', values },
    { state: 'prepared', values: 0 },
  ]);
  const { stdout } = await first.cli(['key', 'rotate', '-o', 'json']);
  expect(JSON.parse(stdout).items).toMatchObject([
    { state: 'old', values: 0 },
    { id: prepared[1].id, state: 'current', values },
  ]);
  expect(await delivered(second)).toBe('one');

  const lines = readFileSync(keyFile(first), 'utf8').split('\n');
  writeFileSync(keyFile(first), lines.filter((line) => !line.startsWith(prepared[0].id)).join('\r\n'));
  await first.process.kill();
  await first.restart();
  expect(await delivered(first)).toBe('one');
  await (await first.startAgent('m', [], issuedBefore)).said(/connected to/);
});

it('without the key serves operators but no agent, and says where to get it', async () => {
  const first = await start();
  await first.apply([
    secret('site', { token: 'one' }),
    hardware('m', { bmc: { address: 'ipmi://127.0.0.1:9', password: 'p' } }),
  ]);
  const [waiting, unwanted] = [await scenario(first, [use]), await scenario(first, [use])];
  const issued = await first.agentEnv(waiting.name);
  await first.process.kill();
  const away = join(first.directory, 'on-another-host');
  renameSync(keyFile(first), away);

  const second = await start({ databaseUrl: first.databaseUrl, fastSweeps: true });
  const readiness = async () => (await fetch(`${second.url}/readyz`)).json();
  expect(await readiness()).toEqual({
    status: 'degraded',
    problems: [expect.stringContaining(`to ${keyFile(second)}`)],
  });
  const agent = launch(AGENT, [], { env: { ...issued, INGOT_AGENT_SERVER: second.addresses.agent } });
  onTestFinished(() => agent.kill());
  await agent.said(/no link to .*certificate/);
  await expect(second.agentEnv('m')).rejects.toThrow(/503.*cannot serve agents/);
  await scenario(second, [script('a', 'true')]);
  await second.ok('POST', '/hardware/m/cordon');
  await second.ok('POST', `/workflows/${unwanted.name}/cancel`);
  await expect(second.apply([secret('new', { a: 'b' })])).rejects.toThrow(`Copy ${keyFile(first)} from`);
  expect((await second.api('POST', '/keys/rotate')).status).toBe(409);

  copyFileSync(away, keyFile(second));
  await expect.poll(() => waiting.read('got')).toBe('one\n');
  await expect.poll(readiness).toEqual({ status: 'ok' });
});

it('goes on after the key is lost, once the secrets are applied again', async () => {
  const server = await start({ fastSweeps: true });
  await server.apply([secret('site', { token: 'one' })]);
  await server.process.kill();
  writeFileSync(keyFile(server), 'abc def\n');
  expect(() => readKeys(keyFile(server))).toThrow('encryption.key:1: this key is damaged');
  rmSync(keyFile(server));
  await server.restart();
  const { items } = await server.ok('POST', '/keys/rotate', { lost: true });
  expect(items).toMatchObject([{ state: 'current' }, { held: false }]);
  // The stock templates are stored again, and only their old revisions stay unreadable.
  await expect.poll(async () => (await server.ok('GET', '/templates/linux')).spec.cloudInit).toHaveProperty('userData');
  await expect.poll(async () => (await fetch(`${server.url}/readyz`)).json()).toEqual({ status: 'ok' });
  await server.apply([secret('site', { token: 'two' })]);
  expect(await delivered(server)).toBe('two');
});

it("replaces the agents' keys once they are deleted, and then takes no credential of the old ones", async () => {
  const server = await start({ fastSweeps: true });
  await server.apply([hardware('m')]);
  const old = await server.agentEnv('m');
  await server.sql('delete from agent_keys');
  await expect.poll(async () => (await server.agentEnv('m')).INGOT_AGENT_CA).not.toBe(old.INGOT_AGENT_CA);
  const refused = await server.startAgent('m', [], { INGOT_AGENT_TOKEN: old.INGOT_AGENT_TOKEN });
  expect((await refused.exited).stderr).toContain('did not issue');
  await (await server.startAgent('m')).said(/connected to/);
});
