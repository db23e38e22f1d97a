import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { downloadBytes } from '../../../src/imaging/http/download.ts';
import { proxyFromEnvironment } from '../../../src/imaging/http/proxy.ts';
import { expectBytes, MiB, scratchFile, tool } from '../../support/image-files.ts';
import { sendFile, serveFiles } from '../../support/image-server.ts';

const file = randomBytes(300_000);
const fetchAll = (url, options = {}, limit = MiB) =>
  downloadBytes(url, { signal: new AbortController().signal, retryDelaysMs: [1, 1], ...options }, limit);
const redirectTo = (location) => (_, response) => response.writeHead(302, { location }).end();

function certificateFor(name) {
  const [key, cert] = [scratchFile(), scratchFile()];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2'.split(' ');
  tool('openssl', [...request, '-addext', `subjectAltName=${name}`, '-keyout', key, '-out', cert]);
  return { key: readFileSync(key, 'utf8'), cert: readFileSync(cert, 'utf8') };
}
const tls = certificateFor('IP:127.0.0.1');

describe('resuming', () => {
  test('asks for the rest, more often than it would retry without progress', async () => {
    const { url, requests } = await serveFiles({
      '/f': (request, response) => sendFile(request, response, file, { cutAfter: 70_000 }),
    });
    expectBytes(await fetchAll(`${url}/f`), file);
    expect(requests.length).toBeGreaterThanOrEqual(5);
    for (const { headers } of requests.slice(1)) expect(headers.range).toMatch(/^bytes=[1-9]\d*-$/);
  });

  test('skips what it has when the server ignores ranges', async () => {
    const { url } = await serveFiles({
      '/f': (request, response, earlier) =>
        sendFile(request, response, file, { ranges: false, cutAfter: earlier ? undefined : 123_457 }),
    });
    expectBytes(await fetchAll(`${url}/f`), file);
  });

  test('gives up on a server that always stops at the same byte', async () => {
    const { url } = await serveFiles({
      '/f': (request, response) => sendFile(request, response, file, { ranges: false, cutAfter: 1024 }),
    });
    await expect(fetchAll(`${url}/f`)).rejects.toThrow('the connection was cut after 1.0 KiB of 293.0 KiB (tried 3');
  });

  test('never joins two versions of a file', async () => {
    const { url } = await serveFiles({
      '/f': (request, response) => sendFile(request, response, randomBytes(file.length), { cutAfter: 200_000 }),
    });
    await expect(fetchAll(`${url}/f`)).rejects.toThrow('the file changed on the server');
  });

  test('leaves a server that goes silent, before or after its headers', async () => {
    const { url } = await serveFiles({
      '/f': (request, response, earlier) => {
        if (earlier === 1) response.writeHead(200, { 'content-length': file.length }).write(file.subarray(0, 1000));
        else if (earlier > 1) sendFile(request, response, file);
      },
    });
    expectBytes(await fetchAll(`${url}/f`, { idleTimeoutMs: 300, retryDelaysMs: Array(20).fill(1) }), file);
  });
});

test.each([
  [503, 3],
  [401, 1],
])('status %i is asked for %i times, and reaches the caller with its headers', async (status, times) => {
  const { url, requests } = await serveFiles({ '/f': (_, response) => response.writeHead(status, { why: 'x' }).end() });
  await expect(fetchAll(`${url}/f`)).rejects.toMatchObject({ status, headers: { why: 'x' } });
  expect(requests).toHaveLength(times);
});

test('a file larger than the limit is refused', async () => {
  const { url } = await serveFiles({ '/f': file });
  await expect(fetchAll(`${url}/f`, {}, 1024)).rejects.toThrow('larger than the expected 1.0 KiB');
});

describe('redirects', () => {
  test('are followed, and credentials stay with their origin', async () => {
    const mirror = await serveFiles({ '/f': file });
    const origin = await serveFiles({ '/a': redirectTo('b'), '/b': redirectTo(`${mirror.url}/f`) });
    expectBytes(await fetchAll(`${origin.url}/a`, { headers: { Authorization: 'Bearer x' } }), file);
    const sent = [...origin.requests, ...mirror.requests].map(({ headers }) => headers.authorization);
    expect(sent).toEqual(['Bearer x', 'Bearer x', undefined]);
  });

  test('end in a circle, and never leave TLS', async () => {
    const plain = await serveFiles({ '/a': redirectTo('/a') });
    const secure = await serveFiles({ '/a': redirectTo(`${plain.url}/a`) }, tls);
    await expect(fetchAll(`${plain.url}/a`)).rejects.toThrow('redirects more than 10 times');
    await expect(fetchAll(`${secure.url}/a`, { ca: tls.cert })).rejects.toThrow('from https: to http:');
  });
});

test('a private authority is trusted only when given', async () => {
  const { url } = await serveFiles({ '/f': file }, tls);
  await expect(fetchAll(`${url}/f`)).rejects.toThrow("Give its authority's certificate as `ca`");
  expectBytes(await fetchAll(`${url}/f`, { ca: tls.cert }), file);
});

describe('proxies', () => {
  async function tinyproxy() {
    const probe = createServer().listen(0, '127.0.0.1');
    await once(probe, 'listening');
    const { port } = probe.address();
    await once(probe.close(), 'close');
    const config = scratchFile(`Listen 127.0.0.1\nPort ${port}\nBasicAuth user secret\nLogLevel Connect\n`);
    const child = spawn('tinyproxy', ['-d', '-c', config]);
    onTestFinished(() => child.kill('SIGKILL'));
    let log = '';
    child.stdout.on('data', (data) => (log += data));
    await expect.poll(async () => (await once(connect(port, '127.0.0.1').end(), 'connect')).length).toBe(0);
    return { proxy: `http://user:secret@127.0.0.1:${port}`, log: () => log };
  }

  test('HTTP is asked for in the clear, and HTTPS through a tunnel that still checks the name', async () => {
    const { proxy, log } = await tinyproxy();
    const plain = await serveFiles({ '/f': file });
    expectBytes(await fetchAll(`${plain.url}/f`, { proxy }), file);
    expect(plain.requests[0].headers.via).toContain('tinyproxy');

    const secure = await serveFiles({ '/f': file }, tls);
    expectBytes(await fetchAll(`${secure.url}/f`, { proxy, ca: tls.cert }), file);
    await expect.poll(log).toContain(`CONNECT ${new URL(secure.url).host}`);
    expect(secure.requests[0].headers['proxy-authorization']).toBeUndefined();
    await expect(fetchAll(`${secure.url}/f`, { proxy: proxy.replace('user:secret@', '') })).rejects.toThrow(
      /the proxy .* answered 407/,
    );

    const other = certificateFor('DNS:other.example');
    const misnamed = await serveFiles({ '/f': file }, other);
    await expect(fetchAll(`${misnamed.url}/f`, { proxy, ca: other.cert })).rejects.toThrow('does not match');
  });

  test.each([
    ['http://images.example/f', 'plain.example:3128'],
    ['https://images.example/f', 'secure.example:3128'],
    ['http://notinside.example/f', 'plain.example:3128'],
    ['http://198.51.100.7/f', 'plain.example:3128'],
    ['http://mirror.inside.example/f', undefined],
    ['http://192.0.2.7/f', undefined],
    ['http://[2001:db8::1]/f', undefined],
    ['http://localhost/f', undefined],
  ])('the environment sends %s to %s', (url, expected) => {
    const env = {
      http_proxy: 'plain.example:3128',
      HTTPS_PROXY: 'http://secure.example:3128',
      no_proxy: '.inside.example, 192.0.2.0/24,2001:db8::1',
    };
    expect(proxyFromEnvironment(new URL(url), env)?.host).toBe(expected);
  });
});
