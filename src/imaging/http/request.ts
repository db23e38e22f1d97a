import type { ClientRequest, IncomingHttpHeaders, IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP, type LookupFunction } from 'node:net';
import { connect, rootCertificates } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { displayUrl, isLoopbackUrl } from '../../contract/protocol/image.ts';
import { directConnection } from '../streams/direct-body.ts';
import { proxyFromEnvironment, toProxy, transportOf, tunnel } from './proxy.ts';

/** A login that may expire. Only the server that is asked first sees it, and not one that it redirects to. */
export interface Credentials {
  /** The Authorization header. */
  current(): string | undefined;
  /** Called with the WWW-Authenticate header of a 401, once for each request. */
  renew(challenge: string): Promise<void>;
}

export interface HttpOptions {
  signal: AbortSignal;
  method?: 'GET' | 'HEAD';
  headers?: Record<string, string>;
  credentials?: Credentials;
  /** PEM certificates to trust besides the public ones. */
  ca?: string;
  /** A URL, or false for none. Unset or empty leaves it to the environment. */
  proxy?: string | false;
  /** Set in the boot image, where nothing listens on loopback. */
  refuseLoopback?: boolean;
  /** Throws for a URL that must not be read. It is asked again at each redirect. */
  checkUrl?(url: URL): Promise<void>;
  /** Resolves the name of each host that is dialled, and may refuse it. No connection is then shared. */
  lookup?: LookupFunction;
  /** For a large body: the caller is done with each buffer when it asks for the next, so buffers can be reused. */
  reuseBuffers?: boolean;
  log?(line: string): void;
  /** The pause before each retry. The list starts again whenever data arrives. */
  retryDelaysMs?: number[];
  /** How long a server may stay silent. */
  idleTimeoutMs?: number;
}

/** A failure that a retry cannot fix. */
export class PermanentError extends Error {}

export class HttpError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly headers: IncomingHttpHeaders = {},
  ) {
    super(message);
  }
}

export const IDLE_TIMEOUT_MS = 60_000;
const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

const ignore = (): void => {};

async function start(url: URL, headers: Record<string, string>, options: HttpOptions): Promise<ClientRequest> {
  const ca = options.ca ? [...rootCertificates, options.ca] : undefined;
  const reach = { signal: options.signal, ca, timeout: options.idleTimeoutMs ?? IDLE_TIMEOUT_MS };
  const common = { ...reach, method: options.method };
  const dial = options.lookup && { lookup: options.lookup, agent: false };
  const proxy = options.proxy ? new URL(options.proxy) : options.proxy !== false && proxyFromEnvironment(url);
  if (!proxy) {
    const direct = options.reuseBuffers && url.protocol === 'http:' && directConnection;
    return transportOf(url).request(url, { ...common, ...(dial ?? direct), headers });
  }

  const { auth, hostname } = urlToHttpOptions(url);
  if (url.protocol === 'http:') {
    // No tunnel: proxies commonly allow CONNECT to port 443 only, and can cache only plain requests.
    const path = url.origin + url.pathname + url.search;
    const target = toProxy(proxy, { ...headers, host: url.host });
    return transportOf(proxy).request({ ...common, ...dial, ...target, path, auth });
  }
  const { status, socket } = await tunnel(proxy, url, { ...reach, ...dial });
  if (status !== 200) {
    socket.destroy();
    throw new HttpError(`the proxy ${proxy.host} answered ${status} when asked for ${url.host}`, status);
  }
  const host = hostname ?? '';
  const createConnection = () => connect({ socket, host, servername: isIP(host) ? undefined : host, ca });
  return https.request(url, { ...common, headers: { ...headers, host: url.host }, createConnection });
}

async function exchange(url: URL, headers: Record<string, string>, options: HttpOptions): Promise<IncomingMessage> {
  if (options.refuseLoopback && isLoopbackUrl(url)) {
    throw new PermanentError(
      `${url.hostname} is this machine's own loopback address, where nothing is served. ` +
        'Give an address that the machine can reach, or put the image in the library with `ingot image add`',
    );
  }
  await options.checkUrl?.(url);
  const request = await start(url, headers, options);
  return new Promise((resolve, reject) => {
    const giveUp = () => request.destroy(new Error('the server does not answer'));
    request.on('timeout', giveUp).on('error', reject);
    // An abort just after the body has arrived raises an error on the socket when the request no longer listens.
    request.on('socket', (socket) => socket.off('error', ignore).on('error', ignore));
    request.on('response', (response) => {
      // From here on, a slow disk can make the socket idle too, so the reader of the body applies the timeout.
      request.off('timeout', giveUp);
      resolve(response.on('error', ignore));
    });
    request.end();
  });
}

async function exchangeAs(
  credentials: Credentials,
  ...[url, headers, options]: Parameters<typeof exchange>
): Promise<IncomingMessage> {
  const send = (authorization?: string): Promise<IncomingMessage> =>
    exchange(url, { ...headers, ...(authorization && { authorization }) }, options);
  const response = await send(credentials.current());
  if (response.statusCode !== 401) return response;
  response.destroy();
  await credentials.renew(response.headers['www-authenticate'] ?? '');
  return send(credentials.current());
}

/**
 * One GET, with its redirects followed. It uses node:http and not undici, whose code and WebAssembly parser
 * would take memory that the decompressors need.
 */
export async function get(address: string, options: HttpOptions): Promise<IncomingMessage> {
  const headers: Record<string, string> = { 'user-agent': 'ingot', 'accept-encoding': 'identity' };
  for (const [name, value] of Object.entries(options.headers ?? {})) headers[name.toLowerCase()] = value;
  let url = new URL(address);
  let { credentials } = options;
  for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
    const response = await (credentials
      ? exchangeAs(credentials, url, headers, options)
      : exchange(url, headers, options));
    const { statusCode = 0, statusMessage, headers: answer } = response;
    if (statusCode === 200 || statusCode === 206) return response;
    response.destroy();
    if (!REDIRECTS.has(statusCode) || !answer.location || !URL.canParse(answer.location, url.href)) {
      const who = hops ? displayUrl(url) : 'the server';
      throw new HttpError(`${who} answered ${statusCode} ${statusMessage}`.trim(), statusCode, answer);
    }
    const next = new URL(answer.location, url);
    if (next.protocol !== 'https:' && next.protocol !== url.protocol) {
      throw new PermanentError(`it redirects from ${url.protocol} to ${next.protocol}, which is not followed`);
    }
    if (next.origin !== url.origin) {
      delete headers.authorization;
      credentials = undefined;
    }
    url = next;
  }
  throw new PermanentError(`it redirects more than ${MAX_REDIRECTS} times`);
}
