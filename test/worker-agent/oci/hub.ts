import { spawn } from 'node:child_process';
import { sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type RequestListener, request, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { certificate } from '../../features/bmc/support.ts';
import { scratch, tool } from '../disk/fixtures.ts';
import { serve } from '../disk/serve.ts';

const HUB = 'registry-1.docker.io';
/** docker-registry takes a token for this long after its end. */
const LEEWAY_SECONDS = 60;
export const account = { username: 'ci', password: 'p:ss word' };

/** Debian's docker-registry with these settings. Returns its `host:port`. */
export async function dockerRegistry(settings: object) {
  const directory = scratch();
  const storage = { filesystem: { rootdirectory: directory } };
  const config = { version: 0.1, storage, http: { addr: '127.0.0.1:0' }, ...settings };
  writeFileSync(`${directory}/config.yml`, JSON.stringify(config));
  const child = spawn('docker-registry', ['serve', `${directory}/config.yml`], { stdio: ['ignore', 'ignore', 'pipe'] });
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await once(child, 'exit');
  });
  let log = '';
  child.stderr.on('data', (data) => (log += data));
  await expect.poll(() => log).toMatch(/listening on [\d.]+:\d+/);
  return /listening on ([\d.:]+)/.exec(log)[1];
}

/**
 * docker-registry with signed tokens, behind a front that limits pulls as Docker's manual says of Docker Hub: an
 * anonymous GET of an image's manifest counts, and neither an index nor a HEAD does. `access` is a proxy at which the
 * front answers under Docker Hub's name, and no other name does.
 */
export async function localHub() {
  const { key, cert } = certificate(`DNS:${HUB}`);
  const hub = {
    pullsLeft: Number.POSITIVE_INFINITY,
    tokenSeconds: 300,
    isLoginRefused: false,
    requests: [] as string[],
    /** Takes over the next answer that has a blob. */
    onBlob: undefined as ((blob: IncomingMessage, response: ServerResponse) => void) | undefined,
  };
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');
  const tokenFor = (query: URLSearchParams, sub: string) => {
    const access = query.getAll('scope').map((scope) => {
      const [type, name, actions] = scope.split(':');
      return { type, name, actions: actions.split(',') };
    });
    const exp = Math.ceil(Date.now() / 1000) + hub.tokenSeconds - LEEWAY_SECONDS;
    const x5c = [new X509Certificate(cert).raw.toString('base64')];
    const signed = `${encode({ typ: 'JWT', alg: 'ES256', x5c })}.${encode({ iss: 'hub', aud: 'hub', sub, exp, access })}`;
    return `${signed}.${sign('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' }).toString('base64url')}`;
  };
  const front: RequestListener = (incoming, response) => {
    const { method, url, headers, socket } = incoming;
    hub.requests.push(`${method} ${url}`);
    const origin = `${'encrypted' in socket ? 'https' : 'http'}://${headers.host}`;
    if (url.startsWith('/token')) {
      const isKnown = headers.authorization === `Basic ${btoa(`${account.username}:${account.password}`)}`;
      if (hub.isLoginRefused) return void response.writeHead(401).end();
      const token = tokenFor(new URL(url, origin).searchParams, isKnown ? account.username : '');
      return void response.end(JSON.stringify({ token }));
    }
    const relayed = request(`http://${registry}${url}`, { method, headers }, (answer) => {
      const isGot = method === 'GET' && answer.statusCode === 200;
      const user = isGot && JSON.parse(Buffer.from(headers.authorization.split('.')[1], 'base64url').toString()).sub;
      if (isGot && !user && answer.headers['content-type'].includes('image.manifest') && hub.pullsLeft-- <= 0) {
        hub.pullsLeft = 0;
        response.writeHead(429, { 'ratelimit-limit': '100;w=21600', 'ratelimit-remaining': '0;w=21600' });
        return void response.end('{"errors":[{"code":"TOOMANYREQUESTS"}]}');
      }
      const challenge = answer.headers['www-authenticate']?.replace('http://realm', origin);
      response.writeHead(answer.statusCode, { ...answer.headers, ...(challenge && { 'www-authenticate': challenge }) });
      const { onBlob } = hub;
      if (!onBlob || !isGot || !url.includes('/blobs/')) return void answer.pipe(response);
      hub.onBlob = undefined;
      onBlob(answer, response);
    });
    incoming.pipe(relayed.on('error', () => response.destroy()));
  };

  const rootcertbundle = `${scratch()}/cert.pem`;
  writeFileSync(rootcertbundle, cert);
  const token = { realm: 'http://realm/token', service: 'hub', issuer: 'hub', rootcertbundle };
  const registry = await dockerRegistry({ auth: { token } });
  const host = await serve(front);
  const secure = createTlsServer({ key, cert }, front);
  const proxy = createServer().on('connect', ({ url }, socket) => {
    socket.on('error', () => {});
    if (url !== `${HUB}:443`) return void socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    secure.emit('connection', socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());

  return Object.assign(hub, {
    host,
    access: { ca: cert, proxy: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` },
    push(layout: string, name: string) {
      const scope = new URLSearchParams({ scope: `repository:${name.split(':')[0]}:pull,push` });
      const flags = ['-q', '--all', '--dest-tls-verify=false', `--dest-registry-token=${tokenFor(scope, 'ci')}`];
      tool('skopeo', ['--insecure-policy', 'copy', ...flags, `oci:${layout}:image`, `docker://${registry}/${name}`]);
    },
  });
}
