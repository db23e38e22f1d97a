import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsClient } from 'aws4fetch';
import { tool } from '../../support/image-files.ts';
import { watch } from '../../support/processes.ts';
import { installed } from '../programs.ts';

export const KEY = { accessKeyId: 'ingot-test', secretAccessKey: 'a/secret+that-no-log-may-show' };

/** Answers a request itself and returns true, or lets it pass. */
type Interference = (request: IncomingMessage, response: ServerResponse) => unknown;

async function listening(server: ReturnType<typeof createServer>) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** A plain HTTP way to MinIO, at which a test can make faults. */
async function startRelay(port: number, ca: string) {
  const server = createServer((incoming, response) => {
    const { method, url: path, headers } = incoming;
    relay.requests.push(`${method} ${path}`);
    if (relay.interfere?.(incoming, response)) return;
    const passed = request({ host: '127.0.0.1', port, ca, method, path, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(passed.on('error', () => response.destroy()));
  });
  const relay = {
    url: `http://127.0.0.1:${await listening(server)}`,
    requests: [] as string[],
    interfere: undefined as Interference | undefined,
    stop: () => server.close().closeAllConnections(),
  };
  return relay;
}

export const outage: Interference = (_, response) => response.destroy();

/** A real MinIO on loopback, with a certificate of its own. */
export async function startMinio() {
  const program = join(await installed('minio-server', '2025.01.20.14.49.07'), 'minio');
  const directory = mkdtempSync(join(tmpdir(), 'ingot-minio-'));
  const certificates = join(directory, 'certificates');
  const caFile = join(certificates, 'public.crt');
  mkdirSync(certificates);
  tool('openssl', [
    ...'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=minio'.split(' '),
    ...[
      '-addext',
      'subjectAltName=IP:127.0.0.1,DNS:s3.test',
      '-keyout',
      join(certificates, 'private.key'),
      '-out',
      caFile,
    ],
  ]);
  const spare = createServer();
  const port = await listening(spare);
  await once(spare.close(), 'close');

  const args = ['server', '--address', `127.0.0.1:${port}`, '--certs-dir', certificates, join(directory, 'data')];
  const child = spawn(program, args, {
    env: {
      HOME: directory,
      MINIO_ROOT_USER: KEY.accessKeyId,
      MINIO_ROOT_PASSWORD: KEY.secretAccessKey,
      MINIO_SITE_REGION: 'eu-test-1',
      // With these it calls nobody, and opens no other port.
      MINIO_UPDATE: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
      MINIO_BROWSER: 'off',
    },
  });
  const process = watch(child, new Promise((resolve) => child.once('close', resolve)));
  const ca = readFileSync(caFile, 'utf8');
  const relays = [await startRelay(port, ca)];
  const client = new AwsClient({ ...KEY, service: 's3', region: 'eu-test-1', retries: 0 });
  const call = async (method: string, path: string, body?: Buffer | string) => {
    const response = await client.fetch(`${relays[0].url}/${path}`, { method, body: body as BodyInit });
    const data = Buffer.from(await response.arrayBuffer());
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${data}`);
    return data;
  };
  while (!(await call('PUT', 'images').catch(() => undefined))) {
    if (child.exitCode !== null) throw new Error(`MinIO has stopped:\n${process.printed.stderr}`);
    await sleep(100);
  }

  return {
    url: `https://127.0.0.1:${port}`,
    /** A request by another client than Ingot's. The bucket `images` exists. */
    call,
    /** Every variable is set, so that a developer's own cannot lead a test to another service. */
    env(changes: Record<string, string | undefined> = {}) {
      return {
        AWS_ENDPOINT_URL_S3: this.url,
        AWS_CA_BUNDLE: caFile,
        AWS_REGION: 'eu-test-1',
        AWS_ACCESS_KEY_ID: KEY.accessKeyId,
        AWS_SECRET_ACCESS_KEY: KEY.secretAccessKey,
        AWS_SESSION_TOKEN: undefined,
        ...changes,
      };
    },
    /** The paths of the objects under a prefix of `images`. */
    async objects(prefix: string) {
      const listing = `${await call('GET', `images?list-type=2&prefix=${prefix}/`)}`;
      return [...listing.matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => `images/${key}`);
    },
    async frames(prefix: string) {
      return (await this.objects(prefix)).filter((path) => /\/[0-9a-f]{64}$/.test(path));
    },
    async relay() {
      relays.push(await startRelay(port, ca));
      return relays.at(-1);
    },
    async stop() {
      for (const relay of relays) relay.stop();
      await process.kill('SIGKILL');
      rmSync(directory, { recursive: true, force: true });
    },
  };
}

export type Minio = Awaited<ReturnType<typeof startMinio>>;
