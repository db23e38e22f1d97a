import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import type { TestServer } from '../../support/server.ts';
import { statusOf } from './support.ts';

/** The CLI and the REST API with a token of their own. */
export async function team(server: TestServer, name: string, expires = '1d') {
  const { token } = await server.ok('POST', '/tokens', { name, role: 'operator', expires });
  const api = (method: string, path: string, body?: unknown) =>
    server.api(method, path, body, { authorization: `Bearer ${token}` });
  return {
    api,
    cli: (...args: string[]) => server.cli(args, { env: { INGOT_TOKEN: token } }),
    async ok(method: string, path: string, body?: unknown) {
      const response = await api(method, path, body);
      if (response.status >= 300) throw new Error(`${method} ${path}: ${response.status} ${response.text}`);
      return response.body;
    },
  };
}

const MIB = 1 << 20;

/** A disk file of 16 MiB, for the agent's --disk. */
export function diskFile(server: TestServer, serial: string, device = '/dev/sda') {
  const path = join(server.directory, `${serial}.img`);
  writeFileSync(path, Buffer.alloc(16 * MIB));
  return {
    path,
    flag: `${device}=${path},serial=${serial}`,
    /** Puts the marker in each MiB. */
    mark(marker: string) {
      const bytes = readFileSync(path);
      for (let at = MIB / 2; at < bytes.length; at += MIB) bytes.write(marker, at);
      writeFileSync(path, bytes);
    },
    holds: (marker: string) => readFileSync(path).includes(marker),
  };
}

/** `expect.poll` serves only one test at a time. */
export const until = (holds: () => Promise<unknown>) => vi.waitUntil(holds, { timeout: 60_000, interval: 100 });

export async function reaches(server: TestServer, name: string, phase: string) {
  await until(async () => (await statusOf(server, name)).phase !== 'wiping');
  const status = await statusOf(server, name);
  expect(status.phase, status.wipe?.message).toBe(phase);
  return status;
}

export async function ends(server: TestServer, workflow: string) {
  const state = async () => (await server.ok('GET', `/workflows/${workflow}`)).status.state;
  await until(async () => !/pending|running/.test(await state()));
  return state();
}

export const eventText = async (server: TestServer, name: string): Promise<string> =>
  (await server.cli(['hardware', 'events', name])).stdout;
