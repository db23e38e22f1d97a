import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import type { Client, Dispatcher } from 'undici';
import { formatEndpoint } from '../../../contract/schema/addresses.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import { BmcError, type BmcTarget } from '../driver.ts';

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
const plainHex = (fingerprint: string): string => fingerprint.replaceAll(':', '').toLowerCase();

/** Why the certificate is refused. With `pinFirst`, the first certificate that the BMC shows is pinned. */
function certificateProblem(socket: TLSSocket, target: BmcTarget, pinFirst: boolean): string | undefined {
  const { tls, memory, machine } = target;
  const shown = plainHex(socket.getPeerCertificate().fingerprint256 ?? '');
  if (tls?.fingerprint) {
    if (shown === plainHex(tls.fingerprint)) return undefined;
    return `its certificate is ${shown}, not that of spec.bmc.tls.fingerprint`;
  }
  if (tls?.ca || !pinFirst) {
    if (socket.authorized) return undefined;
    return `its certificate ${shown} is not trusted (${socket.authorizationError}). Check spec.bmc.tls`;
  }
  memory.fingerprint ??= shown;
  if (memory.fingerprint === shown) return undefined;
  return `its certificate has changed, to ${shown}. If that is right, run: ingot hardware check-bmc ${machine.name} --trust-certificate`;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function connect(target: BmcTarget, pinFirst: boolean): Promise<Client> {
  // Loading undici takes 50 ms, which a server with no such BMC need not spend.
  const { buildConnector, Client } = await import('undici');
  const secure = !target.scheme.endsWith('+http');
  const timeout = target.timeoutMs / 3;
  // No TLS session is cached, because a resumed session shows no certificate.
  const open = buildConnector({ ca: target.tls?.ca, rejectUnauthorized: false, maxCachedSessions: 0, timeout });
  return new Client(`${secure ? 'https' : 'http'}://${formatEndpoint(target)}`, {
    maxResponseSize: MAX_BODY_BYTES,
    connect: (options, done) =>
      open(options, (...[error, socket]) => {
        if (error) return done(error, null);
        const reason = secure && certificateProblem(socket as TLSSocket, target, pinFirst);
        if (!reason) return done(null, socket);
        socket.destroy();
        done(new BmcError('certificate', reason), null);
      }),
  });
}

/** One connection to one origin. The certificate is checked before any byte of a request is sent. */
export class Http {
  private client: Promise<Client> | undefined;

  constructor(
    private readonly target: BmcTarget,
    private readonly pinFirst: boolean,
  ) {}

  private async sendOnce({ method, path, headers, body }: HttpRequest): Promise<Reply> {
    this.client ??= connect(this.target, this.pinFirst);
    const client = await this.client;
    const { timeoutMs } = this.target;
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
      const header = (name: string): string | undefined => [response.headers[name]].flat()[0];
      return { status: response.statusCode, header, text, json: parseJson(text) };
    } catch (error) {
      if (error instanceof BmcError) throw error;
      const isTls = /^ERR_(SSL|TLS)/.test((error as NodeJS.ErrnoException).code ?? '');
      const reason = (error as { reason?: string }).reason ?? messageOf(error);
      throw isTls
        ? new BmcError('certificate', `TLS failed: ${reason}`)
        : new BmcError('unreachable', messageOf(error));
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
