import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it, onTestFinished } from 'vitest';
import { rateLimiter } from '../../../src/platform/http/rate-limit.ts';
import { INGOT, launch } from '../../support/processes.ts';
import { TestServer } from '../../support/server.ts';

const directory = mkdtempSync(join(tmpdir(), 'ingot-test-'));
afterAll(() => rmSync(directory, { recursive: true }));

it.each([{}, { INGOT_BEHIND_PROXY: 'false' }])('refuses a plain API off loopback, with %o', async (env) => {
  const { code, stderr } = await launch(INGOT, ['server', '--data-dir', directory, '--api-addr', '0.0.0.0:0'], { env })
    .exited;
  expect(code).toBe(2);
  expect(stderr).toContain('--tls-cert and --tls-key, or --behind-proxy');
});

it('serves TLS, and takes up a renewed certificate', async () => {
  const [cert, key] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  const renew = () => {
    const request = 'req -x509 -newkey ed25519 -nodes -subj /CN=ingot -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', [...request.split(' '), '-out', cert, '-keyout', key], { stdio: 'ignore' });
  };
  renew();
  const server = await TestServer.start({ host: '127.0.0.1', args: ['--tls-cert', cert, '--tls-key', key] });
  onTestFinished(() => server.stop());
  const url = `https://${server.addresses.api}`;
  const env = { XDG_CONFIG_HOME: directory, INGOT_URL: undefined };
  const login = (...flags: string[]) => server.cli(['login', url, ...flags], { env, input: server.token });
  expect((await login()).stderr).toContain('--ca FILE');
  expect((await login('--ca', cert)).code).toBe(0);
  expect((await server.cli(['template', 'list'], { env })).stdout).toContain('hello');
  renew();
  await expect.poll(() => server.process.printed.stderr).toContain('a new certificate');
  expect((await login('--ca', cert)).code).toBe(0);
});

it('refuses requests past the rate limit, by the address that the proxy saw', async () => {
  const server = await TestServer.start({ args: ['--rate-limit', '1', '--behind-proxy'] });
  onTestFinished(() => server.stop());
  const from = (address: string) => server.api('GET', '/whoami', undefined, { 'x-forwarded-for': address });
  const answers = await Promise.all(Array.from({ length: 100 }, (_, index) => from(`10.0.0.${index}, 192.0.2.1`)));
  expect(answers.find(({ status }) => status === 429)?.body).toMatchObject({ code: 'rate_limited' });
  expect((await from('192.0.2.2')).status).toBe(200);
});

it('lets ten seconds of requests pass at once, and then the rate', () => {
  let now = 0;
  const admits = rateLimiter(5, () => now);
  const passed = () => Array.from({ length: 100 }, () => admits('a')).filter(Boolean).length;
  expect(passed()).toBe(50);
  now += 1000;
  expect(passed()).toBe(5);
});
