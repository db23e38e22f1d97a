import { ListWatch } from '@kubernetes/client-node/dist/cache.js';
import { Watch } from '@kubernetes/client-node/dist/watch.js';
import { messageOf } from '../../../contract/schema/errors.ts';
import type { Log } from '../../../platform/system/log.ts';
import { type Kind, type KubeObject, type Kubernetes, KubernetesError, pathOf } from './api.ts';

const RETRY_MS = 2000;

export interface Watching {
  namespace?: string;
  labelSelector?: string;
  signal: AbortSignal;
  log: Log;
}

/** The library's type of an object has dates where the API server sends text. */
type Listed = { metadata?: { name?: string } };

/** A kind's objects, as a watch last showed them. That may be long ago. */
export class Cache<T extends KubeObject> {
  private readonly watch: ListWatch<Listed>;
  /** Resolves once it has read every object. */
  readonly filled: Promise<void>;

  constructor(kubernetes: Kubernetes, kind: Kind<T>, { namespace, labelSelector, signal, log }: Watching) {
    const path = pathOf(kind, { namespace });
    const query = labelSelector ? `?${new URLSearchParams({ labelSelector })}` : '';
    let onFilled = (): void => undefined;
    this.filled = new Promise((resolve) => {
      onFilled = resolve;
    });
    const list = async (): Promise<{ items: T[] }> => {
      const all = await kubernetes.request<{ items: T[] }>('GET', path + query);
      setImmediate(onFilled);
      return all;
    };
    this.watch = new ListWatch<Listed>(path, new Watch(kubernetes.config), list, false, labelSelector);
    const start = (): void => void (signal.aborted || this.watch.start().catch(startAgain));
    const startAgain = (error: unknown): void => {
      if (signal.aborted) return;
      const isUnknown = error instanceof KubernetesError && error.status === 404;
      const hint = isUnknown ? '. Install Cluster API 1.11 or later, and apply "ingot cluster-api manifests"' : '';
      log.warn(`cannot watch ${kind.plural}: ${messageOf(error)}${hint}`);
      setTimeout(start, RETRY_MS).unref();
    };
    this.watch.on('error', startAgain);
    signal.addEventListener('abort', () => this.watch.stop());
    start();
  }

  get(namespace: string, name: string | undefined): T | undefined {
    return name === undefined ? undefined : (this.watch.get(name, namespace) as T | undefined);
  }

  list(namespace?: string): T[] {
    return [...this.watch.list(namespace)] as T[];
  }

  /** Calls `listener` for an object that comes or goes, and whenever what `relevant` takes from one changes. */
  onChange(listener: (object: T) => void, relevant = (object: T): unknown => object.metadata.resourceVersion): void {
    const seen = new Map<string, string>();
    const changed = (listed: Listed): void => {
      const object = listed as T;
      const [key, now] = [keyOf(object), JSON.stringify([object.metadata.uid, relevant(object)])];
      if (seen.get(key) === now) return;
      seen.set(key, now);
      listener(object);
    };
    this.list().forEach(changed);
    this.watch.on('add', changed);
    this.watch.on('update', changed);
    this.watch.on('delete', (listed) => {
      seen.delete(keyOf(listed as T));
      listener(listed as T);
    });
  }
}

const keyOf = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;
