import { createHash, randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsV4Signer } from 'aws4fetch';
import type { Dispatcher } from 'undici';
import { MiB } from '../../../contract/protocol/scalars.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { proxyFromEnvironment } from '../../../imaging/http/proxy.ts';
import { scaled } from '../../../platform/system/time.ts';
import { type Answer, errorCodeOf, type Fault, faultOfAnswer, faultOfConnection, notS3, xmlTexts } from './answers.ts';
import type { BucketSettings } from './settings.ts';

const RETRY_DELAYS_MS = [250, 1000, 2000, 4000, 8000];
/** Short enough that an agent gets an answer before it gives up on the server. */
const SILENCE_MS = 15_000;
/** It includes sending the frame. */
const PUT_SILENCE_MS = 60_000;
const MAX_ANSWER_BYTES = 64 * MiB;

interface Request {
  method: 'GET' | 'PUT' | 'DELETE';
  /** After the bucket's address. */
  path: string;
  body?: Buffer;
}

export class BucketError extends IngotError {
  constructor(
    { url, address }: BucketSettings,
    readonly fault: Fault,
  ) {
    super(
      'failed',
      `cannot use the image store ${url} at ${new URL(address).origin}: ${fault.reason}. ${fault.remedy}`,
    );
  }
}

async function connect({ address, ca }: BucketSettings): Promise<Dispatcher> {
  // Loading undici takes 50 ms, which a server with no bucket need not spend.
  const { Agent, ProxyAgent } = await import('undici');
  const limits = { maxResponseSize: MAX_ANSWER_BYTES, connections: 16 };
  const proxy = proxyFromEnvironment(new URL(address));
  return proxy
    ? new ProxyAgent({ ...limits, uri: proxy.href, requestTls: { ca } })
    : new Agent({ ...limits, connect: { ca } });
}

/** The objects under one prefix of a bucket. Keys are relative to it. Every request is safe to repeat, and is retried. */
export class Bucket {
  private dispatcher?: Promise<Dispatcher>;
  private readonly closing = new AbortController();
  private readonly signingKeys = new Map<string, ArrayBuffer>();

  constructor(
    readonly settings: BucketSettings,
    private readonly retryDelaysMs = RETRY_DELAYS_MS,
  ) {
    setMaxListeners(0, this.closing.signal);
  }

  async put(key: string, body: Buffer): Promise<void> {
    await this.send({ method: 'PUT', path: this.settings.prefix + key, body });
  }

  /** Undefined if there is no such object. */
  async get(key: string): Promise<Buffer | undefined> {
    const { status, body } = await this.send({ method: 'GET', path: this.settings.prefix + key });
    return status === 404 ? undefined : body;
  }

  async delete(key: string): Promise<void> {
    await this.send({ method: 'DELETE', path: this.settings.prefix + key });
  }

  /** The names of a folder's objects, each with the milliseconds since it was written, by the service's own clock. */
  async ages(folder: string): Promise<Map<string, number>> {
    const prefix = `${this.settings.prefix}${folder}/`;
    const ages = new Map<string, number>();
    const query = new URLSearchParams({ 'list-type': '2', prefix });
    for (;;) {
      const answer = await this.send({ method: 'GET', path: `?${query}` });
      const texts = xmlTexts(answer.body);
      if (!texts?.has('ListBucketResult')) throw new BucketError(this.settings, notS3);
      const all = (path: string): string[] => texts.get(`ListBucketResult/${path}`) ?? [];
      const now = Date.parse(answer.header('date') ?? '') || Date.now();
      const times = all('Contents/LastModified');
      for (const [at, key] of all('Contents/Key').entries())
        if (key.startsWith(prefix)) ages.set(key.slice(prefix.length), now - Date.parse(times[at] ?? ''));
      if (all('IsTruncated')[0] !== 'true') return ages;
      const [token] = all('NextContinuationToken');
      if (!token) throw new BucketError(this.settings, notS3);
      query.set('continuation-token', token);
    }
  }

  /** Ends the requests that are under way. */
  async close(): Promise<void> {
    this.closing.abort();
    await (await this.dispatcher)?.destroy();
  }

  private async send(request: Request): Promise<Answer> {
    const { signal } = this.closing;
    const silenceMs = request.body ? PUT_SILENCE_MS : SILENCE_MS;
    const deadline = performance.now() + 1.5 * silenceMs;
    for (let retries = 0; ; retries++) {
      let fault: Fault;
      try {
        const answer = await this.sendOnce(request, silenceMs);
        const isAbsent = !request.body && answer.status === 404 && errorCodeOf(answer) === 'NoSuchKey';
        if (answer.status === 200 || answer.status === 204 || isAbsent) return answer;
        fault = faultOfAnswer(answer, this.settings.region);
      } catch (error) {
        fault = faultOfConnection(error as NodeJS.ErrnoException);
      }
      if (signal.aborted) throw new IngotError('unavailable', 'the server is stopping');
      const delayMs = this.retryDelaysMs[retries];
      if (!fault.isOutage || !delayMs || performance.now() > deadline) throw new BucketError(this.settings, fault);
      await sleep(scaled(delayMs) * (0.75 + Math.random() / 2), undefined, { signal }).catch(() => undefined);
    }
  }

  private async sendOnce({ method, path, body }: Request, silenceMs: number): Promise<Answer> {
    const { address, region, credentials } = this.settings;
    // The service refuses a body that does not have this hash.
    const bodyHash = createHash('sha256')
      .update(body ?? '')
      .digest('hex');
    const { url, headers } = await new AwsV4Signer({
      ...credentials,
      service: 's3',
      region,
      method,
      url: `${address}/${path}`,
      headers: { 'x-amz-content-sha256': bodyHash },
      cache: this.signingKeys,
    }).sign();
    this.dispatcher ??= connect(this.settings);
    const response = await (await this.dispatcher).request({
      origin: url.origin,
      path: url.pathname + url.search,
      method,
      headers: Object.fromEntries(headers),
      body,
      signal: this.closing.signal,
      headersTimeout: silenceMs,
      bodyTimeout: silenceMs,
    });
    return {
      status: response.statusCode,
      header: (name) => [response.headers[name]].flat()[0],
      body: Buffer.from(await response.body.arrayBuffer()),
    };
  }
}

/** Tries each kind of request that the library makes. It gives up sooner, because someone waits for it. */
export async function probeBucket(settings: BucketSettings): Promise<void> {
  const bucket = new Bucket(settings, RETRY_DELAYS_MS.slice(0, 1));
  const folder = `probes/${randomUUID()}`;
  const [key, body] = [`${folder}/probe`, Buffer.from(folder)];
  try {
    // First, because some services would create a misspelt bucket on a write.
    await bucket.ages(folder);
    await bucket.put(key, body);
    const echo = await bucket.get(key).finally(() => bucket.delete(key));
    if (!echo?.equals(body)) throw new BucketError(settings, notS3);
  } finally {
    await bucket.close();
  }
}
