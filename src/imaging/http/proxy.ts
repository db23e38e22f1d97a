import http, { type RequestOptions } from 'node:http';
import https from 'node:https';
import { BlockList, isIP, type Socket } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import { isLoopbackUrl } from '../../contract/protocol/image.ts';

const family = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

function exempts(entry: string, url: URL): boolean {
  const host = urlToHttpOptions(url).hostname ?? '';
  const [network = '', bits = ''] = entry.split('/');
  if (isIP(network) && isIP(host)) {
    const maxBits = isIP(network) === 6 ? 128 : 32;
    const list = new BlockList();
    list.addSubnet(network, /^\d+$/.test(bits) ? Math.min(Number(bits), maxBits) : maxBits, family(network));
    return list.check(host, family(host));
  }
  const domain = entry.replace(/^\*?\./, '');
  return entry === '*' || [host, url.host].some((name) => `.${name}`.endsWith(`.${domain}`));
}

/** The proxy that `http_proxy`, `https_proxy` and `no_proxy` choose for `url`. `no_proxy` may list CIDR ranges. */
export function proxyFromEnvironment(url: URL, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const variable = (name: string): string => env[name] || env[name.toUpperCase()] || '';
  const proxy = variable(url.protocol === 'https:' ? 'https_proxy' : 'http_proxy');
  const exemptions =
    variable('no_proxy')
      .toLowerCase()
      .match(/[^\s,]+/g) ?? [];
  if (!proxy || isLoopbackUrl(url) || exemptions.some((entry) => exempts(entry, url))) return undefined;
  return new URL(proxy.includes('://') ? proxy : `http://${proxy}`);
}

export function transportOf(url: URL): typeof http | typeof https {
  return url.protocol === 'https:' ? https : http;
}

/** Request options that reach the proxy itself, with its own credentials. */
export function toProxy(proxy: URL, headers: Record<string, string>): RequestOptions {
  const { hostname, port, auth } = urlToHttpOptions(proxy);
  const login = auth ? { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` } : {};
  return { hostname, port, headers: { ...headers, ...login } };
}

/** Asks the proxy for a connection to the URL's host (RFC 9110, 9.3.6). */
export function tunnel(proxy: URL, url: URL, options: RequestOptions): Promise<{ status: number; socket: Socket }> {
  const target = `${url.hostname}:${url.port || 443}`;
  return new Promise((resolve, reject) => {
    const request = transportOf(proxy).request({
      ...options,
      ...toProxy(proxy, { host: target }),
      method: 'CONNECT',
      path: target,
    });
    request.on('connect', ({ statusCode = 0 }, socket) => resolve({ status: statusCode, socket }));
    request.on('timeout', () => request.destroy(new Error('the proxy does not answer')));
    request.on('error', reject).end();
  });
}
