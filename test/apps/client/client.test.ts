import { once } from 'node:events';
import { createServer } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { Client } from '../../../src/apps/client/client.ts';

async function clientOf(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  return new Client(`http://127.0.0.1:${server.address().port}`, 'token');
}

test('an abort ends a stream, also after garbage has been collected', { timeout: 20_000 }, async () => {
  const client = await clientOf((_, response) => response.write('1\n'));
  const stop = new AbortController();
  const lines = client.lines('/stream', { signal: stop.signal });
  expect((await lines.next()).value).toBe(1);
  setFlagsFromString('--expose-gc');
  for (let round = 0; round < 3; round++) await setImmediate().then(() => runInNewContext('gc')());
  stop.abort();
  await expect(lines.next()).rejects.toThrow();
});

test('a redirect is not followed', async () => {
  const paths = [];
  const client = await clientOf(({ url }, response) => {
    paths.push(url);
    response.writeHead(302, { location: '/elsewhere' }).end();
  });
  await expect(client.request('GET', '/hardware')).rejects.toThrow('answered HTTP 302');
  expect(paths).toEqual(['/api/v1/hardware']);
});
