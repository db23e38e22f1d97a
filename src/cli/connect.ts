import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '../client/client.ts';
import { isLoopback } from '../schema/addresses.ts';
import { IngotError } from '../schema/errors.ts';
import { defaultDataDir, localServerLink } from '../system/directories.ts';

const DEFAULT_URL = 'http://127.0.0.1:42114';
const PATIENCE_MS = 300_000;

/** The admin token of a server on this host. It is never sent to another. */
function localToken({ hostname, port }: URL): string | undefined {
  if (!isLoopback(hostname) && hostname !== '0.0.0.0') return undefined;
  for (const directory of [process.env.INGOT_DATA_DIR, localServerLink(Number(port)), defaultDataDir()]) {
    try {
      if (directory) return readFileSync(join(directory, 'admin.token'), 'utf8');
    } catch {
      // The next place may have it, and the server says what to do if none has.
    }
  }
  return undefined;
}

/** A client for INGOT_URL with INGOT_TOKEN, or for the server on this host. */
export function connect(): Client {
  const given = (process.env.INGOT_URL || DEFAULT_URL).replace(/(\/api\/v1)?\/*$/, '');
  const url = given.includes('://') ? given : `http://${given}`;
  if (!/^https?:/.test(url) || !URL.canParse(url))
    throw new IngotError('invalid', `INGOT_URL must look like ${DEFAULT_URL}`);
  const token = (process.env.INGOT_TOKEN || localToken(new URL(url)))?.trim();
  if (token && /[^!-~]/.test(token)) throw new IngotError('invalid', 'INGOT_TOKEN must be the one line of admin.token');
  return new Client(url, token);
}

/** Reads a stream to its end, opening it again whenever the server is away, as it is during a restart. */
export async function* resuming<T>(open: () => AsyncIterable<T>, signal?: AbortSignal): AsyncGenerator<T> {
  let lostAt: number | undefined;
  while (!signal?.aborted) {
    const openedAt = Date.now();
    try {
      for await (const item of open()) {
        lostAt = undefined;
        yield item;
      }
      return;
    } catch (error) {
      if (signal?.aborted) return;
      if (!(error instanceof IngotError && error.code === 'unavailable')) throw error;
      // A stream that stayed open was quiet, not away.
      if (Date.now() - openedAt > 60_000) lostAt = undefined;
      else if (lostAt === undefined) console.error('Lost the server; trying again.');
      lostAt ??= Date.now();
      if (Date.now() - lostAt > PATIENCE_MS) throw error;
      await sleep(500);
    }
  }
}
