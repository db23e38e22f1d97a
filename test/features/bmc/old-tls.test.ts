import { execFileSync, spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { on, once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { PrivateNetwork } from '../../../src/apps/lab/network.ts';
import { until } from '../../../src/apps/lab/until.ts';
import { Http } from '../../../src/features/bmc/drivers/http.ts';
import { target } from './support.ts';

const cwd = mkdtempSync(join(tmpdir(), 'ingot-tls-'));
afterAll(() => rmSync(cwd, { recursive: true }));

beforeAll(() => {
  const openssl = (line: string) => execFileSync('openssl', line.split(' '), { cwd, stdio: 'pipe' });
  openssl('req -x509 -newkey rsa:2048 -nodes -subj /CN=bmc -keyout key -out cert');
  openssl('req -x509 -newkey rsa:768 -sha1 -nodes -subj /CN=bmc -keyout small-key -out small-cert');
});

const openssl = (flags: string, files = '-cert cert -key key') =>
  `openssl s_server -www -accept 127.0.0.1:PORT ${files} ${flags}`;
const gnutls = (priority: string) =>
  `gnutls-serv --http -p 443 --x509certfile cert --x509keyfile key --priority NORMAL:-VERS-TLS1.3:${priority}`;
const MODERN = openssl('-tls1_3');
const TLS_1_0 = openssl('-tls1 -cipher ALL:@SECLEVEL=0');
const OLD = {
  'TLS 1.0': TLS_1_0,
  'TLS 1.1': openssl('-tls1_1 -cipher ALL:@SECLEVEL=0'),
  'a 768-bit RSA key and SHA-1': openssl(
    '-tls1_2 -sigalgs RSA+SHA1 -cipher ECDHE-RSA-AES128-SHA:@SECLEVEL=0',
    '-cert small-cert -key small-key',
  ),
  // OpenSSL cannot be told to leave out RFC 5746.
  'no secure renegotiation': gnutls('%DISABLE_SAFE_RENEGOTIATION'),
};

/** gnutls-serv listens on every address, so it gets a network of its own. */
async function serveApart([program, ...args]: string[]) {
  const network = await PrivateNetwork.create();
  onTestFinished(() => network.close());
  const child = network.spawn(program, args, { cwd, stdio: ['ignore', 'ignore', 'pipe'] });
  for await (const [said] of on(child.stderr, 'data')) if (/done/.test(said)) break;
  return `127.0.0.1:${await network.forward(443)}`;
}

async function serve(command: string) {
  if (command.startsWith('gnutls')) return serveApart(command.split(' '));
  const probe = createServer();
  await once(probe.listen(0, '127.0.0.1'), 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const [program, ...args] = command.replace('PORT', String(port)).split(' ');
  const child = spawn(program, args, { cwd, stdio: 'ignore' });
  onTestFinished(() => void child.kill('SIGKILL'));
  await until(
    `${program} to listen`,
    20,
    () => {
      const socket = connect(port, '127.0.0.1');
      return once(socket, 'connect').then(
        () => socket.destroy(),
        () => undefined,
      );
    },
    20,
  );
  return `127.0.0.1:${port}`;
}

async function get(address: string, fields: object, isBmc = true) {
  const http = new Http(target(address, fields), isBmc);
  const request = { method: 'GET', path: '/', headers: {}, idempotent: true } as const;
  return (await http.send(request).finally(() => http.close())).status;
}

test.each(Object.entries(OLD))('a BMC with %s is reached, pinned and marked as old', async (_, command) => {
  const address = `redfish://${await serve(command)}`;
  const memory = {};
  expect(await get(address, { memory })).toBe(200);
  expect(memory).toEqual({ tls: 'old', fingerprint: expect.stringMatching(/^[\da-f]{64}$/) });
  await expect(get(address, { memory: { fingerprint: 'ab'.repeat(32) } })).rejects.toThrow('certificate has changed');
  await expect(get(address, { tls: { fingerprint: 'ab'.repeat(32) } })).rejects.toThrow('spec.bmc.tls.fingerprint');
});

test('a BMC that has spoken modern TLS is not offered the old kind, although its certificate is the same', async () => {
  const memory = { tls: 'old' };
  await get(`redfish://${await serve(MODERN)}`, { memory });
  expect(memory.tls).toBe('modern');
  await expect(get(`redfish://${await serve(TLS_1_0)}`, { memory })).rejects.toMatchObject({
    trouble: 'certificate',
    message: expect.stringMatching(/spoke modern TLS before.*--trust-certificate/),
  });
});

test('a webhook is never offered old TLS', async () => {
  const tls = { fingerprint: new X509Certificate(readFileSync(join(cwd, 'cert'))).fingerprint256 };
  expect(await get(`webhook+https://${await serve(MODERN)}/`, { tls }, false)).toBe(200);
  await expect(get(`webhook+https://${await serve(TLS_1_0)}/`, { tls }, false)).rejects.toThrow('TLS failed');
});
