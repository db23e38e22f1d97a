import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { download } from '../../src/imaging/http/download.ts';
import { expectBytes, MiB } from '../support/image-files.ts';
import { sendFile, serveFiles } from '../support/image-server.ts';

const file = randomBytes(6 * MiB);

async function fetchFrom(route, options = {}) {
  const { url } = await serveFiles({ '/f': route, '/moved': file });
  const http = { signal: new AbortController().signal, retryDelaysMs: [1], reuseBuffers: true, ...options };
  const { body } = await download(`${url.replace('127.0.0.1', 'localhost')}/f`, http);
  const [parts, memories] = [[], new Set()];
  await sleep(10);
  for await (const data of body) {
    // A buffer stays as it is for as long as the reader takes.
    if (parts.length < 5) await sleep(5);
    parts.push(Buffer.from(data));
    memories.add(data.buffer);
  }
  return { data: Buffer.concat(parts), buffers: memories.size };
}

test('a body of a stated length passes through two buffers, after what came with its headers', async () => {
  const { data, buffers } = await fetchFrom(file);
  expectBytes(data, file);
  expect(buffers).toBeLessThanOrEqual(3);
});

test.each([
  ['in chunks', (_, response) => response.writeHead(200).end(file)],
  ['after a redirect', (_, response) => response.writeHead(302, { location: '/moved' }).end('moved')],
  ['cut, and resumed', (request, response) => sendFile(request, response, file, { cutAfter: 2_500_000 })],
  [
    'after an interim answer, and before stray bytes',
    ({ socket }) => {
      socket.write(`HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: ${file.length}\r\n\r\n`);
      socket.write(Buffer.concat([file, Buffer.from('stray')]));
    },
  ],
])('a body %s', async (_, route) => {
  expectBytes((await fetchFrom(route)).data, file);
});

test.each([
  ['the server does not answer', () => {}],
  ['the server went silent', (_, response) => response.writeHead(200, { 'content-length': 9 }).write('part')],
  ['the connection was cut', (request, response) => sendFile(request, response, file, { ranges: false, cutAfter: 99 })],
])('it fails if %s', async (message, route) => {
  await expect(fetchFrom(route, { idleTimeoutMs: message.includes('cut') ? 60_000 : 100 })).rejects.toThrow(message);
});
