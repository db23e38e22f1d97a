import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { findPostgres } from '../../../src/platform/db/postgres-programs.ts';
import { serveFiles } from '../../support/image-server.ts';
import { ownLoopback } from '../../support/loopback.ts';
import {
  BONDED,
  certificate,
  coreosImage,
  fileOn,
  metaOf,
  TALOS_TOKEN,
  talosConfig,
  talosImage,
  unwrap,
} from '../../support/other-systems.ts';
import { hardware, macFor, template } from '../../support/records.ts';
import { TestServer } from '../../support/server.ts';
import { diskFile, rootTest, tree } from '../../worker-agent/disk/fixtures.ts';

let server: TestServer;
let viewer: string;
beforeAll(async () => {
  server = await TestServer.start({ fastSweeps: true });
  viewer = (await server.ok('POST', '/tokens', { name: 'viewer', role: 'viewer' })).token;
});
afterEach(() => server.stopClients());
afterAll(() => server.stop());

const HASH = 'a-password-hash-of-core';
const IGNITION = `{"ignition": {"version": "3.4.0"},\r\n "passwd": {"users": [{"name": "core", "passwordHash": "${HASH}"}]}}`;

async function ingot(...args: string[]) {
  const { code, stdout, stderr } = await server.cli(args);
  expect(code, stderr).toBe(0);
  return stdout;
}

async function parameters(image: string, config: string) {
  const { url } = await serveFiles({ '/os.raw': readFileSync(image) });
  return ['-p', `image=${url}/os.raw`, '-p', `config=@${tree({ config })}/config`];
}

/** The machine's one unfinished workflow. */
async function workflowOf(name: string) {
  const find = async () =>
    (await server.ok('GET', '/workflows')).items.find(
      ({ status }) => status.workers.default.hardware === name && !status.finishedAt,
    );
  await expect.poll(find).toBeDefined();
  const path = `/workflows/${(await find()).metadata.name}`;
  return async () => (await server.ok('GET', path)).status;
}

/** Runs the machine's agent on a blank disk, up to the wait for its first boot. */
async function install(name: string) {
  const [status, disk] = [await workflowOf(name), diskFile(128)];
  expect((await (await server.startAgent(name, [`/dev/sda=${disk}`])).exited).code).toBe(0);
  expect(await status()).toMatchObject({ state: 'running', message: expect.stringContaining('to boot its operating') });
  const ended = async () => {
    await expect.poll(async () => (await status()).finishedAt).toBeDefined();
    return status();
  };
  return { disk, status, ended };
}

/** Runs the report's script from the disk, as a system in this state would. It never reaches the host's systemd. */
async function report(disk: string, state: string, failed: string[] = []) {
  const root = tree({
    'bin/systemctl': `#!/bin/sh\n[ "$1" = list-units ] && exec cat "$(dirname "$0")/../failed"\necho ${state}\n`,
    failed: failed.map((unit) => `${unit} loaded failed failed A unit\n`).join(''),
    'etc/systemd/system/join@.service': '',
    'etc/systemd/system/var-a\\x2db.mount': '',
  });
  const script = unwrap(fileOn(disk, 3, '/ignition/config.ign')).files['/etc/ingot/report'];
  const path = `${root}/etc/report`;
  writeFileSync(path, script.replaceAll('/etc/ingot/', '/etc/').replaceAll('/etc/', `${root}/etc/`));
  await promisify(execFile)('sh', [path], { env: { PATH: `${root}/bin:${process.env.PATH}` } });
  return { keepsToken: existsSync(path) };
}

async function expectHidden(...secrets: string[]) {
  const paths = ['/workflows', '/claims', '/rollouts', '/templates', '/hardware'];
  const seen = await Promise.all(
    paths.map((path) => server.api('GET', path, undefined, { authorization: `Bearer ${viewer}` })),
  );
  const dump = execFileSync(join(findPostgres(), 'pg_dump'), [server.databaseUrl], { encoding: 'utf8' });
  const all = [dump, ...seen.map(({ text }) => text)].join();
  expect(seen.map(({ status }) => status)).toEqual(paths.map(() => 200));
  expect(secrets.filter((secret) => all.includes(secret))).toEqual([]);
}

rootTest('a rollout installs Fedora CoreOS, whose unit reports, and reinstall repeats it', async () => {
  await server.apply([hardware('coreos', {}, { pool: 'coreos' })]);
  const params = await parameters(coreosImage(), IGNITION);
  await ingot('rollout', 'create', 'coreos', '-l', 'pool=coreos', '-t', 'ignition', '--yes', ...params);
  const first = await install('coreos');
  expect(unwrap(fileOn(first.disk, 3, '/ignition/config.ign')).merged).toBe(IGNITION);
  expect(await ingot('hardware', 'explain', 'coreos')).toMatch(/^(?!.*cloud-init).*Ignition failed/s);
  for (const state of ['stopping', 'maintenance'])
    expect(await report(first.disk, state)).toEqual({ keepsToken: true });
  expect((await first.status()).state).toBe('running');
  expect(await report(first.disk, 'degraded', ['zincati.service'])).toEqual({ keepsToken: false });
  expect((await first.ended()).state).toBe('success');

  await ingot('hardware', 'reinstall', 'coreos', '--yes');
  const second = await install('coreos');
  await report(second.disk, 'degraded', ['join@a.service', 'var-a\\x2db.mount']);
  expect(await second.ended()).toMatchObject({
    state: 'failed',
    message: expect.stringContaining('reported: the unit join@a.service failed; the unit var-a\\x2db.mount failed'),
  });
  await expectHidden(HASH);
});

rootTest('a claim installs Fedora CoreOS too', async () => {
  await server.apply([hardware('member', {}, { pool: 'member' })]);
  await server.ok('POST', '/hardware/accept', { hardware: ['member'], wipe: false });
  const params = await parameters(coreosImage(), IGNITION);
  await ingot('claim', 'create', 'member', '-l', 'pool=member', '-t', 'ignition', ...params);
  const { disk } = await install('member');
  expect(unwrap(fileOn(disk, 3, '/ignition/config.ign')).merged).toBe(IGNITION);
  await report(disk, 'running');
  await ingot('claim', 'wait', 'member');
});

/** Like Talos's API, it wants a certificate from each client. */
async function talosApi(host: string, identity: object) {
  const api = createServer({ ...identity, minVersion: 'TLSv1.3', requestCert: true, ALPNProtocols: ['h2'] });
  await once(api.listen(50_000, host), 'listening');
  onTestFinished(() => void api.close());
  return api;
}

rootTest('a rollout installs Talos', async () => {
  const [host, ca] = [ownLoopback(), certificate('/O=talos')];
  const interfaces = [{ mac: macFor(9100), address: `${host}/8` }];
  await server.apply([hardware('rolled', { interfaces }, { pool: 'rolled' })]);
  const params = await parameters(talosImage(), talosConfig(ca));
  await ingot('rollout', 'create', 'rolled', '-l', 'pool=rolled', '-t', 'talos', '--yes', ...params);
  const { disk } = await install('rolled');
  expect(fileOn(disk, 5, '/config.yaml')).toContain(TALOS_TOKEN);
  await talosApi(host, certificate('/CN=talos', ca));
  await ingot('rollout', 'wait', 'rolled');
});

rootTest(
  "a claim installs Talos, which has booted only when its API has a certificate from the config's CA",
  async () => {
    const [host, ca] = [ownLoopback(), certificate('/O=talos')];
    await server.apply([
      hardware('talos', { interfaces: [{ mac: macFor(9001), address: `${host}/8` }] }, { pool: 'talos' }),
    ]);
    await server.ok('POST', '/hardware/accept', { hardware: ['talos'], wipe: false });
    await ingot(
      'claim',
      'create',
      'talos',
      '-l',
      'pool=talos',
      '-t',
      'talos',
      ...(await parameters(talosImage(), talosConfig(ca))),
    );
    const { disk, status, ended } = await install('talos');
    expect(fileOn(disk, 5, '/config.yaml')).toMatch(new RegExp(`${TALOS_TOKEN}.*- ${host}/8.*HostnameConfig`, 's'));
    expect(metaOf(disk, 4)[10]).toContain('hostname: talos');

    const api = await talosApi(host, certificate('/CN=maintenance-service.talos.dev'));
    await expect.poll(async () => (await status()).message).toContain(`${host}:50000 answers in maintenance mode`);
    expect(await ingot('hardware', 'explain', 'talos')).toMatch(/^(?!.*cloud-init).*maintenance mode/s);
    api.setSecureContext(certificate('/CN=talos', certificate('/O=talos')));
    await expect.poll(async () => (await status()).message).toContain("that the config's CA has not signed");
    api.setSecureContext(certificate('/CN=talos', ca));
    expect((await ended()).state).toBe('success');
    await expect.poll(() => ingot('claim', 'get', 'talos')).toMatch(/\bready\b/i);

    await ingot('hardware', 'reinstall', 'talos', '--yes');
    api.setSecureContext(certificate('/CN=maintenance-service.talos.dev'));
    const again = await install('talos');
    expect(fileOn(again.disk, 5, '/config.yaml')).toBe(fileOn(disk, 5, '/config.yaml'));
    await expect.poll(async () => (await again.status()).message).toContain('maintenance mode');
    await server.sql(
      `with due as (
       update workflows set status = status::jsonb || '{"finishBy": "2000-01-01T00:00:00.000Z"}'
       where status->>'state' = 'running' returning id
     ) update assignments set due_at = now() from due where workflow_id = due.id`,
    );
    expect(await again.ended()).toMatchObject({
      state: 'timeout',
      message: expect.stringContaining('maintenance mode'),
    });
    await expectHidden(TALOS_TOKEN, btoa(ca.cert));
  },
);

test("a preview shows what each system gets, but nothing of a Talos config, and a template's own config is sealed", async () => {
  const config = talosConfig(certificate('/O=talos'));
  const inline = template('inline', [{ name: 'seed', uses: 'talos' }], { talos: { config } });
  await server.apply([hardware('bonded', { interfaces: BONDED }, { pool: 'bonded' }), inline]);
  const render = (name: string, text: string, ...more: string[]) =>
    server.cli(
      ['template', 'render', name, '-r', 'bonded', '-p', 'image=http://192.0.2.1/os.raw', ...more].concat(
        '-p',
        `config=@${tree({ text })}/text`,
      ),
    );
  expect((await render('ignition', IGNITION, '--text', 'config')).stdout).toBe(IGNITION);
  expect(unwrap((await render('ignition', IGNITION, '--text', 'fedora-coreos')).stdout).merged).toBe(IGNITION);
  expect(await render('ignition', 'variant: fcos\n')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('butane'),
  });
  for (const shown of [
    (await render('talos', config)).stdout,
    await ingot('template', 'render', 'inline', '-r', 'bonded'),
  ])
    expect(shown).toMatch(/^(?!.*(cloudInit|q7x2kp|crt)).*permanentAddr.*hostname: bonded/s);

  const butane = ['-p', 'image=http://192.0.2.1/os.raw', '-p', 'config=variant: fcos'];
  expect(
    await server.cli(['claim', 'create', 'butane', '-l', 'pool=bonded', '-t', 'ignition', ...butane]),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is Butane'),
  });

  await ingot('workflow', 'create', '-t', 'inline', '-r', 'bonded');
  await expectHidden(TALOS_TOKEN);
  const changed = { ...inline, spec: { ...inline.spec, talos: { config: config.replace('sda', 'sdb') } } };
  const diff = await server.cli(['diff', '-f', `${tree({ 'a.json': JSON.stringify(changed) })}/a.json`]);
  expect(diff.stdout).toMatch(/^(?!.*q7x2kp).*talos/s);
});
