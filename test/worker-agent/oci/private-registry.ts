import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { scratch, tool } from '../disk/fixtures.ts';

/** Debian's docker-registry with TLS from a private CA and a password. `enter` goes before each command, for a namespace. */
export async function privateRegistry(address = '127.0.0.1', enter = ['env']) {
  const directory = scratch();
  const [certificate, key] = [`${directory}/cert.pem`, `${directory}/key.pem`];
  const subject = ['-subj', '/CN=registry', '-addext', `subjectAltName=IP:${address}`];
  tool('openssl', [
    'req',
    '-x509',
    '-newkey',
    'ec',
    '-pkeyopt',
    'ec_paramgen_curve:P-256',
    '-nodes',
    ...subject,
    '-keyout',
    key,
    '-out',
    certificate,
  ]);
  tool('htpasswd', ['-Bbc', '-C', 4, `${directory}/users`, 'ci', 'p:ss word']);
  const config = {
    version: 0.1,
    storage: { filesystem: { rootdirectory: directory } },
    auth: { htpasswd: { realm: 'test', path: `${directory}/users` } },
    http: { addr: `${address}:0`, tls: { certificate, key } },
  };
  writeFileSync(`${directory}/config.yml`, JSON.stringify(config));
  const registry = spawn(enter[0], [...enter.slice(1), 'docker-registry', 'serve', `${directory}/config.yml`], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  onTestFinished(async () => {
    registry.kill('SIGKILL');
    await once(registry, 'exit');
  });
  let log = '';
  registry.stderr.on('data', (data) => {
    log += data;
  });
  await expect.poll(() => log).toMatch(/listening on [\d.]+:\d+/);
  const host = /listening on ([\d.:]+)/.exec(log)?.[1];
  const push = (layout: string, name: string, ...options: string[]) => {
    const login = ['--dest-tls-verify=false', '--dest-creds=ci:p:ss word'];
    tool(enter[0], [
      ...enter.slice(1),
      'skopeo',
      '--insecure-policy',
      'copy',
      '-q',
      ...login,
      ...options,
      `oci:${layout}:image`,
      `docker://${host}/${name}`,
    ]);
  };
  return { host, push, access: { username: 'ci', password: 'p:ss word', ca: readFileSync(certificate, 'utf8') } };
}
