import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { plannedInstall } from '../../features/images/support.ts';
import { expectOnDisk, MiB, scratchFile } from '../../support/image-files.ts';
import { type ServerOptions, TestServer } from '../../support/server.ts';
import { type Minio, startMinio } from './minio.ts';

export let minio: Minio;

/** One MinIO for the tests of a file. */
export function useMinio() {
  beforeAll(async () => {
    minio = await startMinio();
  }, 600_000);
  afterAll(() => minio?.stop());
}

/** A server with this `--image-store`, until the test ends. */
export async function replica(store: string | undefined, { env, ...options }: ServerOptions = {}) {
  const server = await TestServer.start({
    fastSweeps: true,
    ...options,
    env: minio.env({ INGOT_IMAGE_STORE: store, ...env }),
  });
  onTestFinished(() => server.stop());
  return server;
}

/** Another replica of the same site. Its cache is empty. */
export const beside = ({ databaseUrl }: TestServer, store: string | undefined, env: ServerOptions['env'] = {}) =>
  replica(store, { databaseUrl, env });

export async function addImage(server: TestServer, name: string, data = randomBytes(6 * MiB)) {
  const result = await server.cli(['image', 'add', name, scratchFile(data)]);
  expect(result.code, result.stderr).toBe(0);
  return data;
}

/** A real agent, which asks only this replica, writes the image to a disk file. */
export async function expectInstall(server: TestServer, image: string, data: Buffer) {
  const { disk, status } = await (await plannedInstall(server, { image })).run();
  expect(status.state, status.message).toBe('success');
  expectOnDisk(disk, data);
  await server.stopClients();
}

export const emptyCache = ({ dataDir }: TestServer) =>
  rmSync(join(dataDir, 'image-cache'), { recursive: true, force: true });

export const imageStatus = async (server: TestServer, name: string) =>
  (await server.ok('GET', `/images/${name}`)).status;

export const inDatabase = async (server: TestServer) =>
  (await server.sql('select from image_blobs where data is not null')).length;

/** What `ingot doctor` says of the image store. */
export async function doctor(server: TestServer) {
  const { findings } = JSON.parse((await server.cli(['doctor', '--no-probe', '-o', 'json'])).stdout);
  return findings
    .filter(({ check }) => check === 'image-store')
    .map(({ result, message, remedy = '' }) => `${result}: ${message}. ${remedy}`)
    .join('\n');
}
