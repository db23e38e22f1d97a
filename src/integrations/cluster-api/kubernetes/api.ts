import { once } from 'node:events';
import { type IncomingMessage, request as plainRequest } from 'node:http';
import { Agent, type RequestOptions, request } from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf } from '../../../contract/schema/errors.ts';

const TIMEOUT_MS = 10_000;

export interface KubeObject {
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    generation?: number;
    creationTimestamp: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    finalizers?: string[];
    ownerReferences?: { apiVersion: string; kind: string; name: string }[];
  };
}

export interface Kind<T extends KubeObject = KubeObject> {
  /** Such as `v1` or `cluster.x-k8s.io/v1beta2`. */
  apiVersion: string;
  plural: string;
  /** Never set. It carries the type of the kind's objects. */
  object?: T;
}

export interface Place {
  namespace?: string;
  name?: string;
}

export function pathOf({ apiVersion, plural }: Kind, { namespace, name }: Place = {}): string {
  const parts = [...(namespace ? ['namespaces', namespace] : []), plural, ...(name === undefined ? [] : [name])];
  return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}/${parts.map(encodeURIComponent).join('/')}`;
}

/** `status` is absent if the API server did not answer. */
export class KubernetesError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

/** The library's generated clients open a TLS connection for each request, and have no time limit. */
export class Kubernetes {
  private readonly agent = new Agent({ keepAlive: true });

  constructor(readonly config: KubeConfig) {}

  private async send(method: string, path: string, body: unknown): Promise<[status: number, body: string]> {
    const { server = '', proxyUrl } = this.config.getCurrentCluster() ?? {};
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const headers = { accept: 'application/json', 'content-type': type, 'user-agent': 'ingot' };
    const options: RequestOptions = { method, headers, signal: AbortSignal.timeout(TIMEOUT_MS) };
    await this.config.applyToHTTPSOptions(options);
    const isTls = server.startsWith('https:');
    if (isTls && !proxyUrl) options.agent = this.agent;
    const sent = (isTls ? request : plainRequest)(server + path, options).end(JSON.stringify(body));
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    return [response.statusCode ?? 0, await text(response)];
  }

  async request<T>(method: string, path: string, body?: unknown): Promise<T> {
    const [status, answer] = await this.send(method, path, body).catch((error: unknown) => {
      throw new KubernetesError(`cannot reach ${this.config.getCurrentCluster()?.server}: ${messageOf(error)}`);
    });
    if (status < 300) return JSON.parse(answer);
    const reason = answer.startsWith('{') ? JSON.parse(answer).message : answer.trim();
    throw new KubernetesError(`${method} ${path}: ${reason}`, status);
  }

  /** Undefined if there is nothing at that path. */
  find<T>(path: string): Promise<T | undefined> {
    return this.request<T>('GET', path).catch((error: KubernetesError) => {
      if (error.status !== 404) throw error;
      return undefined;
    });
  }

  /** Reads from the API server, and never from a cache. */
  get<T extends KubeObject>(kind: Kind<T>, place: Required<Place>): Promise<T | undefined> {
    return this.find(pathOf(kind, place));
  }

  /** A merge patch, which fails with 409 if the object has changed since it was read. */
  patch<T extends KubeObject>(kind: Kind<T>, { metadata }: T, changes: Changes, subresource = ''): Promise<T> {
    const body = { ...changes, metadata: { ...changes.metadata, resourceVersion: metadata.resourceVersion } };
    return this.request('PATCH', pathOf(kind, metadata) + subresource, body);
  }

  close(): void {
    this.agent.destroy();
  }
}

/** A null removes a field. */
export interface Changes {
  metadata?: { annotations?: Record<string, string | null | undefined>; finalizers?: string[] };
  spec?: object;
  status?: object;
}
