import { once } from 'node:events';
import { get } from 'node:https';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { SERVER_TLS_NAME } from '../../src/contract/protocol/wire.ts';
import type { TestServer } from './server.ts';

/** How an agent with these variables reaches the library. */
export const asAgent = (env: Record<string, string>) => ({
  ca: `-----BEGIN CERTIFICATE-----\n${env.INGOT_AGENT_CA}\n-----END CERTIFICATE-----\n`,
  servername: SERVER_TLS_NAME,
  agent: false,
  headers: env.INGOT_AGENT_TOKEN ? { authorization: `Bearer ${env.INGOT_AGENT_TOKEN}` } : {},
});

export async function libraryStatus(server: TestServer, env: Record<string, string>, path: string) {
  const [response] = await once(get(`https://${server.addresses.boot}${path}`, asAgent(env)), 'response');
  response.destroy();
  return response.statusCode;
}

/**
 * A link to the server's boot port, which all its connections share. It records what crosses it. `cutAfter` cuts the
 * first connection that has brought that many bytes.
 */
export async function bootLink(server: TestServer, { bytesPerSecond = Infinity, cutAfter = Infinity } = {}) {
  const { hostname, port } = new URL(server.bootUrl);
  const link = { url: '', sent: 0, cuts: 0, crossed: [] as Buffer[] };
  const sockets = new Set<Socket>();
  let freeAt = 0;
  const relay = async (client: Socket, upstream: Socket) => {
    let brought = 0;
    for await (const data of upstream) {
      freeAt = Math.max(freeAt, performance.now()) + (data.length / bytesPerSecond) * 1000;
      if (bytesPerSecond < Infinity) await sleep(freeAt - performance.now());
      brought += data.length;
      if (brought > cutAfter && link.cuts === 0) return link.cuts++;
      link.sent += data.length;
      link.crossed.push(data);
      await new Promise((resolve) => client.write(data, resolve));
    }
  };
  const listener = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: hostname, port: Number(port), noDelay: true });
    const close = () => [client, upstream].map((socket) => socket.destroy());
    sockets.add(client);
    client.on('data', (data) => link.crossed.push(data)).pipe(upstream);
    client.on('error', close).on('close', close);
    relay(client, upstream).then(close, close);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  link.url = `http://127.0.0.1:${listener.address().port}`;
  return link;
}
