import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../contract/schema/collections.ts';
import { formatError, IngotError } from '../../contract/schema/errors.ts';
import { maskUrls } from '../../contract/schema/private-fields.ts';
import type { Context } from './context.ts';
import { type Changes, type Kind, KubernetesError } from './kubernetes/api.ts';
import {
  annotationOf,
  type Cluster,
  type Condition,
  clusters,
  FINALIZER,
  type IngotCluster,
  type IngotMachine,
  isPaused,
} from './resources.ts';

const MAX_MESSAGE = 2000;

/** Why an object is not ready. `reason` is its Ready condition's. */
export class NotReady extends Error {
  constructor(
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

type Finding = Pick<Condition, 'type' | 'status' | 'reason' | 'message'>;

const finding = (type: string, status: Condition['status'], reason: string, message = ''): Finding => ({
  type,
  status,
  reason,
  message: message.slice(0, MAX_MESSAGE),
});

/** Undefined for an error that says nothing about the object. */
function failureOf(error: unknown): Finding | undefined {
  if (error instanceof KubernetesError && error.status === 403)
    return finding('Synced', 'False', 'Refused', `${error.message}. Add that right to the ClusterRole ingot-provider`);
  if (!(error instanceof IngotError)) return undefined;
  const isDown = ['unavailable', 'internal', 'rate_limited'].includes(error.code);
  return finding('Synced', 'False', isDown ? 'IngotUnavailable' : 'Refused', maskUrls(formatError(error)));
}

/** The IngotCluster or IngotMachine of one reconciliation, kept current through its own changes. */
export class Subject<T extends IngotCluster | IngotMachine> {
  /** What to add to its status at the end. An undefined field is removed. */
  readonly status: NonNullable<T['status']> = {};

  constructor(
    readonly context: Context,
    private readonly kind: Kind<T>,
    public object: T,
    readonly clusterName: string | undefined,
  ) {}

  get namespace(): string {
    return this.object.metadata.namespace;
  }

  get name(): string {
    return this.object.metadata.name;
  }

  get cluster(): Cluster | undefined {
    return this.context.clusters.get(this.namespace, this.clusterName);
  }

  async patch(changes: Changes): Promise<void> {
    this.object = await this.context.kubernetes.patch(this.kind, this.object, changes);
  }

  get hasFinalizer(): boolean {
    return Boolean(this.object.metadata.finalizers?.includes(FINALIZER));
  }

  /** Adds the finalizer, and these annotations with it. */
  async mark(annotations: Record<string, string> = {}): Promise<void> {
    const { finalizers = [] } = this.object.metadata;
    const isMarked = Object.entries(annotations).every(([key, value]) => annotationOf(this.object, key) === value);
    if (this.hasFinalizer && isMarked) return;
    await this.patch({
      metadata: { annotations, finalizers: this.hasFinalizer ? undefined : [...finalizers, FINALIZER] },
    });
  }

  async dropFinalizer(): Promise<void> {
    await this.patch({
      metadata: { finalizers: this.object.metadata.finalizers?.filter((each) => each !== FINALIZER) },
    });
  }

  /** Asks the API server whether the caches were right. This comes before each step that takes or erases a machine. */
  async isCurrent(): Promise<boolean> {
    const { context, namespace, clusterName, object } = this;
    const [now, cluster] = await Promise.all([
      context.kubernetes.get(this.kind, object.metadata),
      clusterName === undefined ? undefined : context.kubernetes.get(clusters, { namespace, name: clusterName }),
    ]);
    return now?.metadata.resourceVersion === object.metadata.resourceVersion && !isPaused(now, cluster);
  }

  private async report(...findings: Finding[]): Promise<void> {
    const { context, kind, object } = this;
    const before = object.status?.conditions ?? [];
    const conditions = findings.map((found): Condition => {
      const same = before.find(({ type, status }) => type === found.type && status === found.status);
      const lastTransitionTime = same?.lastTransitionTime ?? new Date().toISOString().replace(/\.\d+/, '');
      return { ...found, observedGeneration: object.metadata.generation, lastTransitionTime };
    });
    conditions.push(...before.filter(({ type }) => findings.every((found) => found.type !== type)));
    conditions.sort((a, b) => Number(b.type === 'Ready') - Number(a.type === 'Ready') || a.type.localeCompare(b.type));
    const status = { ...this.status, conditions };
    if (isDeepStrictEqual(asStored({ ...object.status, ...status }), object.status)) return;
    const withNulls = Object.fromEntries(Object.entries(status).map(([key, value]) => [key, value ?? null]));
    this.object = await context.kubernetes.patch(kind, object, { status: withNulls }, '/status');
    const [was, is] = [before, conditions].map((each) => each.find(({ type }) => type === 'Ready'));
    if (is && is.reason !== was?.reason)
      context.log.info({ [kind.plural]: `${this.namespace}/${this.name}`, reason: is.reason }, is.message || is.reason);
  }

  reportPaused(): Promise<void> {
    return this.report(finding('Paused', 'True', 'Paused'));
  }

  /** Runs `work`, and stores the status that follows from it. The object is ready if `work` returns. */
  async settle(work: () => Promise<void>): Promise<void> {
    const [running, synced] = [finding('Paused', 'False', 'NotPaused'), finding('Synced', 'True', 'Synced')];
    try {
      await work();
    } catch (error) {
      if (error instanceof NotReady)
        return this.report(running, synced, finding('Ready', 'False', error.reason, error.message));
      const failure = failureOf(error);
      if (!failure) throw error;
      // A cluster runs on without Ingot, and Cluster API would count its machines as unavailable.
      const { metadata, status } = this.object;
      const isServing = status?.initialization?.provisioned && !metadata.deletionTimestamp;
      await this.report(running, failure, ...(isServing ? [] : [{ ...failure, type: 'Ready' }]));
      throw new Error(failure.message);
    }
    if (!this.object.metadata.deletionTimestamp) await this.report(running, synced, finding('Ready', 'True', 'Ready'));
  }
}
