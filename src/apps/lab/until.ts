import { setTimeout as sleep } from 'node:timers/promises';
import { IngotError } from '../../contract/schema/errors.ts';

/** Polls `attempt` until it returns something other than undefined. */
export async function until<T>(
  what: string,
  timeoutSeconds: number,
  attempt: () => T | undefined | Promise<T | undefined>,
  intervalMs = 200,
): Promise<T> {
  const deadline = performance.now() + timeoutSeconds * 1000;
  while (performance.now() < deadline) {
    const result = await attempt();
    if (result !== undefined) return result;
    await sleep(intervalMs);
  }
  throw new IngotError('failed', `Timed out after ${timeoutSeconds} s waiting for ${what}`);
}
