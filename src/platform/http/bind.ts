import { once } from 'node:events';
import { createServer } from 'node:net';
import { type Endpoint, formatEndpoint } from '../../contract/schema/addresses.ts';
import { IngotError, messageOf } from '../../contract/schema/errors.ts';

const CAUSES = {
  EADDRINUSE: 'the port is in use',
  EACCES: 'permission denied',
  EADDRNOTAVAIL: 'this host has no such address',
};

/** Explains a failure to listen in plain words, and names the flag that sets the address. */
export function bindOrExplain<T>(address: Endpoint, flag: string, listening: Promise<T>): Promise<T> {
  return listening.catch((error: unknown) => {
    const text = messageOf(error);
    const cause = Object.entries(CAUSES).find(([code]) => text.includes(code))?.[1] ?? text;
    throw new IngotError(
      'failed',
      `cannot listen on ${formatEndpoint(address)}: ${cause}. Choose another with ${flag}`,
    );
  });
}

/** Listens there for a moment, and throws if that fails. */
export async function tryPort(address: Endpoint): Promise<void> {
  const trial = createServer((socket) => socket.destroy());
  await once(trial.listen(address), 'listening');
  await once(trial.close(), 'close');
}
