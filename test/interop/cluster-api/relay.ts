import { once } from 'node:events';
import { createServer, request as plainRequest } from 'node:http';
import { Agent, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Stands between the provider and a server, to drop requests, hold them back, and make watches lag. */
export class Relay {
  /** A request goes on once this resolves, even if its sender has died meanwhile. With `drop` it never does. */
  before: (method: string, path: string) => unknown = () => {};
  /** Each piece of a watch waits for this. */
  lag: (path: string) => unknown = () => {};
  private readonly agent: Agent;
  private readonly server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const body = await incoming.toArray().catch(() => undefined);
    if (!body || (await this.before(method, url)) === 'drop') return void outgoing.destroy();
    const isTls = this.target.startsWith('https');
    const options = {
      method,
      headers: { ...headers, host: new URL(this.target).host },
      agent: isTls ? this.agent : undefined,
    };
    const sent = (isTls ? request : plainRequest)(this.target + url, options).end(Buffer.concat(body));
    const isWatch = url.includes('watch=true');
    try {
      const [answer] = await once(sent, 'response');
      if (isWatch) outgoing.closed ? answer.destroy() : outgoing.once('close', () => answer.destroy());
      outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
      for await (const piece of answer) {
        if (isWatch) await this.lag(url);
        outgoing.write(piece);
      }
      outgoing.end();
    } catch {
      outgoing.destroy();
    }
  });

  constructor(
    private readonly target: string,
    ca?: Buffer,
  ) {
    this.agent = new Agent({ ca, keepAlive: true });
  }

  get url() {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** For a kubeconfig. Kubernetes' client takes plain HTTP only with this setting. */
  get cluster() {
    return { server: this.url, 'insecure-skip-tls-verify': true };
  }

  async listen() {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    return this;
  }

  /** Stops the watches whose path has this part, until the returned function is called. */
  freeze(part: string) {
    let isFrozen = true;
    this.lag = async (path) => {
      while (isFrozen && path.includes(part)) await sleep(20);
    };
    return () => {
      isFrozen = false;
    };
  }

  close() {
    this.agent.destroy();
    this.server.close().closeAllConnections();
  }
}
