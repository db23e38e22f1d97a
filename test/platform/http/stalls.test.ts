// The deadlines themselves, over HTTP and HTTPS. test/faults/upkeep has the real server's routes.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import tls from 'node:tls';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { createAuthority, issueCertificate } from '../../../src/features/agents/index.ts';
import { dropStalledClients } from '../../../src/platform/http/stalls.ts';

const { keyPem: key, certificatePem: cert } = await issueCertificate(await createAuthority());
const LARGE = Buffer.alloc(64 << 20);

describe.each(['http', 'https'])('over %s', (protocol) => {
  let server: http.Server;
  let port: number;
  const sockets: Socket[] = [];
  beforeEach(async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    server = protocol === 'http' ? http.createServer() : https.createServer({ key, cert });
    dropStalledClients(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    port = (server.address() as AddressInfo).port;
  });
  afterEach(async () => {
    for (const socket of sockets.splice(0)) socket.destroy();
    server.closeAllConnections();
    await once(server.close(), 'close');
    vi.useRealTimers();
  });

  const pass = (seconds: number) => vi.advanceTimersByTime(seconds * 1000);
  const closed = (stream: NodeJS.EventEmitter) => new Promise((resolve) => stream.once('close', resolve));
  const turn = () => new Promise((resolve) => setImmediate(resolve));

  async function send(head: string) {
    const to = { port, host: '127.0.0.1' };
    const client = protocol === 'http' ? connect(to) : tls.connect({ ...to, rejectUnauthorized: false });
    sockets.push(client.on('error', () => {}));
    client.write(`${head}\r\nHost: test\r\nConnection: close\r\n\r\n`);
    const [request, response] = (await once(server, 'request')) as [http.IncomingMessage, http.ServerResponse];
    return { client, request: request.on('error', () => {}), response };
  }

  it('drops a client that connects and says nothing', async () => {
    sockets.push(connect(port, '127.0.0.1').on('error', () => {}));
    const [socket] = await once(server, 'connection');
    pass(59);
    expect(socket.destroyed).toBe(false);
    pass(1);
    expect(socket.destroyed).toBe(true);
  });

  it('tells a client whose body only trickles, and waits for one that is slow', async () => {
    const slow = await send('POST / HTTP/1.1\r\nContent-Length: 25000');
    const trickling = await send('POST / HTTP/1.1\r\nContent-Length: 25000');
    const body = buffer(slow.request);
    for (let round = 0; round < 5; round++) {
      for (const [{ client, request }, bytes] of [
        [slow, 5000],
        [trickling, 1],
      ] as const) {
        if (request.socket.destroyed) continue;
        client.write(Buffer.alloc(bytes));
        await once(request, 'data');
      }
      pass(50);
    }
    expect(await body).toHaveLength(25_000);
    expect(await text(trickling.client)).toMatch(/^HTTP\/1.1 408 .*the request stalled/s);
  });

  it('blames no client for a server that is slow to read or to answer', async () => {
    const [unread, unanswered] = [await send('POST / HTTP/1.1\r\nContent-Length: 2'), await send('GET / HTTP/1.1')];
    unread.client.write('a');
    await once(unread.request, 'readable');
    pass(3600);
    for (const { client, response } of [unread, unanswered]) {
      response.end('at last');
      expect(await text(client)).toMatch(/^HTTP\/1.1 200 .*at last/s);
    }
  });

  it('drops a client that stops reading, and waits for one that reads one large write slowly', async () => {
    const [slow, stalled] = [await send('GET / HTTP/1.1'), await send('GET / HTTP/1.1')];
    const dropped = closed(stalled.response);
    for (const { response } of [slow, stalled]) response.end(LARGE);
    let [bytes, minutes] = [0, 0];
    for await (const data of slow.client) {
      bytes += data.length;
      // More than the kernel's buffers hold, so the server has sent some of it since the last time.
      if (bytes < (minutes + 1) * (16 << 20)) continue;
      minutes++;
      pass(55);
    }
    expect(bytes).toBeGreaterThan(LARGE.length);
    await dropped;
  });

  it('drops stalled readers early when they hold too much', async () => {
    const readers = [];
    for (let count = 0; count < 6; count++) readers.push(await send('GET / HTTP/1.1'));
    for (const { response } of readers) response.end(LARGE);
    const open = () => readers.filter(({ request }) => !request.socket.destroyed).length;
    for (let seconds = 0; seconds < 50; seconds++) {
      pass(1);
      await turn();
    }
    expect(open()).toBe(4);
  });
});
