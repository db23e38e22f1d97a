import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { type Endpoint, formatEndpoint } from '../../contract/schema/addresses.ts';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Log } from '../system/log.ts';

const CAUSES = {
  EADDRINUSE: 'the port is in use',
  EACCES: 'permission denied',
  EADDRNOTAVAIL: 'this host has no such address',
};

/**
 * Ingot's ports lie in the range from which Linux gives outgoing connections theirs, and a closed connection keeps its
 * port for 60 s. Even a health check that polls for the server to start can get the port, and connect to itself.
 */
const WAIT_SECONDS = 70;

const nobodyListens = (port: number): Promise<boolean> =>
  promisify(execFile)('ss', ['--no-header', '--tcp', '--listening', `sport = :${port}`]).then(
    ({ stdout }) => stdout === '',
    () => false,
  );

/** Waits out a connection that holds the port. Explains any other failure, and names the flag that sets the address. */
export async function bindOrExplain<T>(
  address: Endpoint,
  flag: string,
  log: Log,
  listen: () => Promise<T>,
): Promise<T> {
  const place = formatEndpoint(address);
  for (let waited = 0; ; waited++) {
    try {
      return await listen();
    } catch (error) {
      const text = messageOf(error);
      if (!text.includes('EADDRINUSE') || waited === WAIT_SECONDS || !(await nobodyListens(address.port))) {
        const cause = Object.entries(CAUSES).find(([code]) => text.includes(code))?.[1] ?? text;
        throw new IngotError('failed', `cannot listen on ${place}: ${cause}. Choose another with ${flag}`);
      }
    }
    if (waited === 0) log.warn({ address: place }, 'an outgoing connection holds the port; waiting for it to be free');
    await sleep(1000);
  }
}

/** Listens there for a moment, and throws if that fails. */
export async function tryPort(address: Endpoint): Promise<void> {
  const trial = createServer((socket) => socket.destroy());
  await once(trial.listen(address), 'listening');
  await once(trial.close(), 'close');
}
