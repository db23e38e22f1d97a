import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'node:tls';
import type { Client, Dispatcher } from 'undici';
import { formatEndpoint } from '../../../contract/schema/addresses.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import { BmcError, type BmcTarget, type RawExchange } from '../driver.ts';
import { openTls, tlsFailure } from './tls.ts';

interface HttpRequest {
  method: Dispatcher.HttpMethod;
  path: string;
  headers: object;
  body?: object;
  /** If so, it is sent up to three times while the server answers with 5xx. */
  idempotent: boolean;
  /** If so, a 401 is returned like any other answer. */
  judgesLogin?: boolean;
}

export interface Reply {
  status: number;
  header(name: string): string | undefined;
  text: string;
  /** Undefined unless the body is JSON. */
  json: unknown;
}

const MAX_BODY_BYTES = 4 * 1024 * 1024;

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function connect(target: BmcTarget, isBmc: boolean): Promise<Client> {
  // Loading undici takes 50 ms, which a server with no such BMC need not spend.
  const { buildConnector, Client } = await import('undici');
  const secure = !target.scheme.endsWith('+http');
  const timeout = target.timeoutMs / 3;
  return new Client(`${secure ? 'https' : 'http'}://${formatEndpoint(target)}`, {
    maxResponseSize: MAX_BODY_BYTES,
    connect(options, done) {
      const open = (tls?: ConnectionOptions): Promise<Socket> =>
        new Promise((resolve, reject) =>
          // No TLS session is cached, because a resumed session shows no certificate.
          buildConnector({ ...tls, maxCachedSessions: 0, timeout } as never)(options, (...[error, socket]) =>
            error ? reject(error) : resolve(socket),
          ),
        );
      (secure ? openTls(open, target, isBmc) : open()).then(
        (socket) => done(null, socket),
        (error: Error) => done(error, null),
      );
    },
  });
}

/** One connection to one origin. The certificate is checked before any byte of a request is sent. */
export class Http {
  private client: Promise<Client> | undefined;

  constructor(
    private readonly target: BmcTarget,
    /** False for an operator's own service, which is held to the standards of the web. */
    private readonly isBmc: boolean,
  ) {}

  private async sendOnce({ method, path, headers, body, idempotent }: HttpRequest): Promise<Reply> {
    this.client ??= connect(this.target, this.isBmc);
    const client = await this.client;
    const { timeoutMs } = this.target;
    const record = (answer: RawExchange['answer']): unknown =>
      this.target.exchanges?.push({ method, path, body, reads: idempotent, answer });
    const stop = new AbortController();
    const abort = (): void => stop.abort(new Error('it did not answer in time'));
    const timer = setTimeout(abort, timeoutMs);
    this.target.signal.addEventListener('abort', abort);
    try {
      this.target.signal.throwIfAborted();
      const response = await client.request({
        method,
        path,
        signal: stop.signal,
        headers: { accept: 'application/json', ...(body && { 'content-type': 'application/json' }), ...headers },
        body: body && JSON.stringify(body),
      });
      const text = await response.body.text();
      record({ status: response.statusCode, headers: response.headers, text });
      const header = (name: string): string | undefined => [response.headers[name]].flat()[0];
      return { status: response.statusCode, header, text, json: parseJson(text) };
    } catch (error) {
      const failure =
        error instanceof BmcError ? error : (tlsFailure(error) ?? new BmcError('unreachable', messageOf(error)));
      record(failure.trouble);
      throw failure;
    } finally {
      clearTimeout(timer);
      this.target.signal.removeEventListener('abort', abort);
    }
  }

  async send(request: HttpRequest): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      const reply = await this.sendOnce(request);
      if (reply.status === 401 && !request.judgesLogin)
        throw new BmcError('wrong-password', 'it refuses the user name or the password');
      if (reply.status < 500 || !request.idempotent || tries === 3) return reply;
      await this.pause(this.target.timeoutMs / 100);
    }
  }

  pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.target.signal }).catch(() => undefined);
  }

  async close(): Promise<void> {
    await (await this.client)?.destroy();
  }
}

export function basicAuthorization({ username = '', password = '' }: Pick<BmcTarget, 'username' | 'password'>): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

export const isTemporary = ({ status }: Reply): boolean => status >= 500 || [408, 409, 412, 429].includes(status);
