import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { displayUrl } from '../../contract/protocol/image.ts';
import { formatBytes, formatDuration } from '../../contract/protocol/scalars.ts';
import { bodyOf } from '../streams/direct-body.ts';
import { get, HttpError, type HttpOptions, IDLE_TIMEOUT_MS, PermanentError } from './request.ts';

export { HttpError, type HttpOptions, PermanentError };

interface Download {
  size?: number;
  headers: IncomingHttpHeaders;
  /** Every byte once and in order, even if the connection breaks. The caller must read it or abort the signal. */
  body: AsyncIterable<Buffer>;
}

const RETRY_DELAYS_MS = [100, 500, 1000, 2000, 4000, 8000];
const MAX_RETRY_AFTER_MS = 60_000;
const TEMPORARY_STATUSES = new Set([408, 429, 500, 502, 503, 504]);

function reasonOf(error: unknown): string {
  if (error instanceof AggregateError) return reasonOf(error.errors[0]);
  const { message } = error as Error;
  return message === 'aborted' ? 'the connection was cut' : message;
}

/** A quota that is used up for longer than a download waits. Docker Hub says so with `0;w=SECONDS`. */
function isOutOfQuota({ status, headers }: HttpError): boolean {
  const window = /^0\s*;\s*w=(\d+)/.exec(String(headers['ratelimit-remaining']))?.[1];
  return status === 429 && Number(headers['retry-after'] ?? window) * 1000 > MAX_RETRY_AFTER_MS && window !== undefined;
}

/** Decides after each failure whether to try again, and waits if so. */
class Retries {
  private failures = 0;

  constructor(
    private readonly url: string,
    private readonly options: HttpOptions,
  ) {}

  reset(): void {
    this.failures = 0;
  }

  async after(error: unknown, position = ''): Promise<void> {
    const { signal, log, retryDelaysMs = RETRY_DELAYS_MS } = this.options;
    signal.throwIfAborted();
    const message = `Cannot download ${displayUrl(this.url)}: ${reasonOf(error)}${position}`;
    const code = (error as NodeJS.ErrnoException).code ?? '';
    if (/^CERT_(NOT_YET_VALID|HAS_EXPIRED)$/.test(code)) {
      throw new Error(`${message}. This machine's clock says ${new Date().toISOString()}`);
    }
    if (/SELF_SIGNED|UNABLE_TO_/.test(code)) throw new Error(`${message}. Give its authority's certificate as \`ca\``);
    const answer = error instanceof HttpError ? error : undefined;
    const permanent = answer
      ? !TEMPORARY_STATUSES.has(answer.status) || isOutOfQuota(answer)
      : /CERT|^EPROTO$|^ERR_INVALID/.test(code);
    const delay = retryDelaysMs[this.failures++];
    if (permanent || error instanceof PermanentError || delay === undefined) {
      const final = this.failures > 1 ? `${message} (tried ${this.failures} times)` : message;
      throw answer ? new HttpError(final, answer.status, answer.headers) : new Error(final, { cause: error });
    }
    const retryAfter = Math.min(Number(answer?.headers['retry-after']) * 1000 || 0, MAX_RETRY_AFTER_MS);
    const pause = Math.max(delay, retryAfter);
    log?.(`${message}; trying again in ${formatDuration(pause)}`);
    await sleep(pause, undefined, { signal });
  }
}

/** Where a response starts in the file, and the size of the whole file. */
function spanOf({ statusCode, headers }: IncomingMessage): { start: number; size?: number } {
  const number = (digits?: string) => (digits ? Number(digits) : undefined);
  if (statusCode === 200) return { start: 0, size: number(headers['content-length']) };
  const [, start, size] = /^bytes (\d+)-\d+\/(\d+)?/.exec(headers['content-range'] ?? '') ?? [];
  return { start: number(start) ?? Number.POSITIVE_INFINITY, size: number(size) };
}

/** Mirrors behind one redirector give one file different ETags, so between servers either validator is enough. */
function sameFile(first: IncomingMessage, next: IncomingMessage): boolean {
  const [before, now] = [spanOf(first).size, spanOf(next).size];
  if (before !== undefined && now !== undefined && before !== now) return false;
  const validators = ['etag', 'last-modified'].filter((name) => first.headers[name] && next.headers[name]);
  const [strongest] = validators;
  if (strongest && first.headers.server === next.headers.server) {
    return first.headers[strongest] === next.headers[strongest];
  }
  return !strongest || validators.some((name) => first.headers[name] === next.headers[name]);
}

/** The body. It fails if the server sends nothing for `idleMs` while we are waiting for data. */
async function* withIdleTimeout(response: IncomingMessage, idleMs: number): AsyncGenerator<Buffer> {
  let waiting = true;
  const timer = setTimeout(() => waiting && response.destroy(new Error('the server went silent')), idleMs);
  try {
    for await (const data of bodyOf(response)) {
      waiting = false;
      yield data;
      waiting = true;
      timer.refresh();
    }
  } finally {
    clearTimeout(timer);
  }
}

async function* resumingBody(url: string, first: IncomingMessage, options: HttpOptions): AsyncGenerator<Buffer> {
  const { size } = spanOf(first);
  const retries = new Retries(url, options);
  let received = 0;
  for (let response: IncomingMessage | undefined = first; ; response = undefined) {
    try {
      response ??= await get(url, { ...options, headers: { ...options.headers, range: `bytes=${received}-` } });
      if (!sameFile(first, response)) throw new PermanentError('the file changed on the server');
      // A server that ignores ranges sends the file from its start.
      let position = spanOf(response).start;
      if (position > received) throw new PermanentError('the server sent another range than was asked for');
      for await (const data of withIdleTimeout(response, options.idleTimeoutMs ?? IDLE_TIMEOUT_MS)) {
        position += data.length;
        if (position <= received) continue;
        const fresh = data.subarray(data.length - (position - received));
        received = position;
        retries.reset();
        yield fresh;
      }
      if (position >= (size ?? received)) return;
      throw new Error('the download ended early');
    } catch (error) {
      response?.destroy();
      if (received === size) return;
      await retries.after(error, ` after ${formatBytes(received)}${size ? ` of ${formatBytes(size)}` : ''}`);
    }
  }
}

/** Starts a download that follows redirects, retries after temporary errors, and resumes after a broken connection. */
export async function download(url: string, options: HttpOptions): Promise<Download> {
  const retries = new Retries(url, options);
  for (;;) {
    try {
      const response = await get(url, options);
      return { size: spanOf(response).size, headers: response.headers, body: resumingBody(url, response, options) };
    } catch (error) {
      await retries.after(error);
    }
  }
}

/** One try. */
export async function head(url: string, options: HttpOptions): Promise<IncomingHttpHeaders> {
  return (await get(url, { ...options, method: 'HEAD' })).resume().headers;
}

/** Downloads a small file into memory. */
export async function downloadBytes(url: string, options: HttpOptions, limit: number): Promise<Buffer> {
  const parts: Buffer[] = [];
  let length = 0;
  for await (const data of (await download(url, options)).body) {
    length += data.length;
    if (length > limit) throw new Error(`${displayUrl(url)} is larger than the expected ${formatBytes(limit)}`);
    parts.push(data);
  }
  return Buffer.concat(parts, length);
}
