import type { ApplyResult, Upload } from '../../contract/schema/apply.ts';
import { errorCodes, IngotError, messageOf } from '../../contract/schema/errors.ts';
import type { Deletion, IngotRecord, KindSchema, Metadata, Page, WatchEvent } from '../../contract/schema/record.ts';

export type Query = Record<string, string | number | boolean | undefined>;

type Sparse<T> = T extends (infer Item)[] ? Sparse<Item>[] : T extends object ? { [K in keyof T]?: Sparse<T[K]> } : T;

/** A record as it is sent. The server fills in defaults, and refuses it if a required field is missing. */
export interface Draft<Spec> {
  metadata?: Partial<Metadata>;
  spec: Sparse<NoInfer<Spec>>;
}

export interface RequestOptions {
  query?: Query;
  /** Sent as JSON. */
  body?: unknown;
  /** Sent as it is, instead of `body`. */
  raw?: RequestInit['body'];
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** The route of a record, or of one of its verbs, below /api/v1. */
export function recordPath({ plural }: KindSchema, name: string, verb?: string): string {
  // URLs give these a meaning that no escaping takes away.
  if (/^\.{0,2}$/.test(name)) throw new IngotError('not_found', `"${name}" is not a record's name`);
  return `/${plural}/${encodeURIComponent(name)}${verb ? `/${verb}` : ''}`;
}

/** Ingot's REST API. Every failure is an IngotError. */
export class Client {
  constructor(
    readonly url: string,
    private readonly token: string | undefined,
    /** Stands in for `fetch`, as for a private certificate authority. */
    private readonly transport: (url: URL, init: RequestInit) => Promise<Response> = (url, init) => fetch(url, init),
  ) {}

  private unreachable(error: unknown): IngotError {
    const cause = messageOf(error instanceof Error ? (error.cause ?? error) : error);
    if (/certificate/i.test(cause)) {
      const next = 'Use the name in its certificate, and for a private authority: ingot login URL --ca FILE';
      return new IngotError('failed', `cannot trust the server at ${this.url}: ${cause}. ${next}`);
    }
    return new IngotError(
      'unavailable',
      `cannot reach the server at ${this.url}: ${cause}. Start it with "ingot server", or set INGOT_URL`,
    );
  }

  private async send(
    method: string,
    path: string,
    { query = {}, body, raw, headers, signal }: RequestOptions,
  ): Promise<Response> {
    const url = new URL(`${this.url}/api/v1${path}`);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const response = await this.transport(url, {
      method,
      signal,
      body: raw ?? (body === undefined ? undefined : JSON.stringify(body)),
      duplex: 'half',
      // A request that may be redirected is kept whole in memory, to be sent again.
      redirect: 'error',
      headers: {
        ...(this.token ? { authorization: `Bearer ${this.token}` } : {}),
        ...(body === undefined ? {} : { 'content-type': 'application/json' }),
        ...headers,
      },
    }).catch((error: unknown) => {
      throw this.unreachable(error);
    });
    if (response.ok) return response;
    // Checked by hand, to keep zod out of the console's bundle.
    const data = (await response.json().catch(() => undefined)) as IngotError | undefined;
    if (data && errorCodes.includes(data.code) && Array.isArray(data.problems))
      throw new IngotError(data.code, data.message, data.problems);
    throw new IngotError(
      response.status >= 502 ? 'unavailable' : 'failed',
      `${this.url} answered HTTP ${response.status}, and not as Ingot does. Check INGOT_URL`,
    );
  }

  async request<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    const response = await this.send(method, path, options);
    return (await response.json().catch((error: unknown) => {
      throw this.unreachable(error);
    })) as T;
  }

  async bytes(path: string): Promise<Uint8Array> {
    const response = await this.send('GET', path, {});
    return new Uint8Array(
      await response.arrayBuffer().catch((error: unknown) => {
        throw this.unreachable(error);
      }),
    );
  }

  /** A response of JSON lines. */
  async *lines<T>(path: string, options: RequestOptions = {}, method = 'GET'): AsyncGenerator<T> {
    const { body } = await this.send(method, path, options);
    if (!body) return;
    // Safari cannot iterate over a stream.
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = '';
    try {
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        const lines = (rest + read.value).split('\n');
        rest = lines.pop() ?? '';
        for (const line of lines) yield JSON.parse(line);
      }
    } catch (error) {
      throw this.unreachable(error);
    } finally {
      await reader.cancel().catch(() => undefined);
    }
  }

  get<Spec, Status>(kind: KindSchema<Spec, Status>, name: string): Promise<IngotRecord<Spec, Status>> {
    return this.request('GET', recordPath(kind, name));
  }

  /** Every page of a list, or its first `most` items. */
  async pages<Item>(path: string, query: Query = {}, most = Infinity): Promise<Page<Item>> {
    const all: Page<Item> = { items: [] };
    do {
      const limit = Math.min(1000, most - all.items.length);
      const page = await this.request<typeof all>('GET', path, { query: { ...query, limit, after: all.next } });
      all.items.push(...page.items);
      all.next = page.next;
    } while (all.next !== undefined && all.items.length < most);
    return all;
  }

  list<Spec, Status>(
    kind: KindSchema<Spec, Status>,
    query?: Query,
    most?: number,
  ): Promise<Page<IngotRecord<Spec, Status>>> {
    return this.pages(`/${kind.plural}`, query, most);
  }

  /** Refuses a name that is taken. A Workflow may have none. */
  create<Spec, Status>(
    kind: KindSchema<Spec, Status>,
    draft: Draft<Spec>,
    idempotencyKey?: string,
  ): Promise<IngotRecord<Spec, Status>> {
    const headers = idempotencyKey ? { 'idempotency-key': idempotencyKey } : undefined;
    return this.request('POST', `/${kind.plural}`, { body: draft, headers });
  }

  /** Creates a record, or replaces its spec and labels. */
  put<Spec, Status>(
    kind: KindSchema<Spec, Status>,
    name: string,
    draft: Draft<Spec>,
  ): Promise<IngotRecord<Spec, Status>> {
    return this.request('PUT', recordPath(kind, name), { body: draft });
  }

  /** A verb that answers with its record, such as `cancel` or `cordon`. */
  act<Spec, Status>(
    kind: KindSchema<Spec, Status>,
    name: string,
    verb: string,
    body: object = {},
  ): Promise<IngotRecord<Spec, Status>> {
    return this.request('POST', recordPath(kind, name, verb), { body });
  }

  /** The records as they are, `synced`, and then each change. When it ends or throws, start over. */
  watch<Spec, Status>(
    kind: KindSchema<Spec, Status>,
    query: Query = {},
    signal?: AbortSignal,
  ): AsyncGenerator<WatchEvent<IngotRecord<Spec, Status>>> {
    return this.lines(`/${kind.plural}`, { query: { ...query, watch: true }, signal });
  }

  delete<Spec, Status>(
    kind: KindSchema<Spec, Status>,
    name: string,
    query: Deletion = {},
  ): Promise<IngotRecord<Spec, Status>> {
    return this.request('DELETE', recordPath(kind, name), { query });
  }

  apply(upload: Upload, query: Query = {}): Promise<ApplyResult> {
    return this.request('POST', '/apply', { body: upload, query });
  }
}
