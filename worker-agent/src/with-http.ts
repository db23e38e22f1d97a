import type { HttpOptions } from '../../src/imaging/http/download.ts';
import type { ActionContext } from './context.ts';

/** Calls `use` with an action's download settings, and then closes any download that is still open. */
export async function withHttp<T>(
  { ca, proxy }: { ca?: string; proxy?: string },
  context: ActionContext,
  use: (http: HttpOptions) => Promise<T>,
): Promise<T> {
  const done = new AbortController();
  const signal = AbortSignal.any([context.signal, done.signal]);
  try {
    return await use({ signal, ca, proxy, log: context.log, refuseLoopback: context.host.inBootImage });
  } finally {
    done.abort();
  }
}
