// Leader election as client-go does it. It only saves work: two leaders at once would still claim no machine twice.

import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../contract/schema/errors.ts';
import type { Log } from '../../../platform/system/log.ts';
import { identityOf } from '../../../platform/system/process-identity.ts';
import { scaled } from '../../../platform/system/time.ts';
import { type Kind, type KubeObject, type Kubernetes, KubernetesError, pathOf } from './api.ts';

const DURATION_MS = scaled(15_000);
const RENEW_WITHIN_MS = scaled(10_000);
const RETRY_MS = scaled(2000);

interface Lease extends KubeObject {
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

const leases: Kind<Lease> = { apiVersion: 'coordination.k8s.io/v1', plural: 'leases' };

const microTime = (): string => new Date().toISOString().replace('Z', '000Z');

/** A service account has the right only in its own namespace. */
async function ownNamespace(kubernetes: Kubernetes): Promise<string> {
  const review = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const { status } = await kubernetes.request<{ status: { userInfo: { username: string } } }>(
    'POST',
    `/apis/${review.apiVersion}/selfsubjectreviews`,
    review,
  );
  const { config } = kubernetes;
  const ofContext = config.getContextObject(config.getCurrentContext())?.namespace;
  return /^system:serviceaccount:([^:]+):/.exec(status.userInfo.username)?.[1] ?? (ofContext || 'default');
}

/** A process that is started again on its host need not wait out the lease of the one that died. */
async function hasDiedHere(holder: string): Promise<boolean> {
  const [, host, pid] = /^(.*)_(\d+)_\w+$/.exec(holder) ?? [];
  return host === hostname() && (await identityOf(process.pid)) !== undefined && !(await identityOf(Number(pid)));
}

export class Election {
  private readonly identity = `${hostname()}_${process.pid}_${randomBytes(4).toString('hex')}`;
  private namespace?: string;
  private lease?: Lease;
  /** By this process's clock, so that another host's clock does not matter. */
  private changedAt = 0;

  constructor(
    private readonly kubernetes: Kubernetes,
    private readonly name: string,
    private readonly log: Log,
  ) {}

  /** Takes or renews the lease, unless another process holds it. */
  private async hold(): Promise<boolean> {
    const { kubernetes, name, identity } = this;
    this.namespace ??= await ownNamespace(kubernetes);
    const { namespace, lease: before } = this;
    const lease = await kubernetes.get(leases, { namespace, name });
    if (lease?.metadata.resourceVersion !== before?.metadata.resourceVersion) this.changedAt = performance.now();
    this.lease = lease;
    const { holderIdentity: holder, leaseDurationSeconds = 0 } = lease?.spec ?? {};
    const hasExpired = performance.now() - this.changedAt > leaseDurationSeconds * 1000;
    if (holder && holder !== identity && !hasExpired && !(await hasDiedHere(holder))) {
      if (holder !== before?.spec.holderIdentity) this.log.info(`waiting, because ${holder} leads`);
      return false;
    }
    const spec = { holderIdentity: identity, leaseDurationSeconds: DURATION_MS / 1000, renewTime: microTime() };
    this.lease = lease
      ? await kubernetes.patch(leases, lease, { spec })
      : await kubernetes.request<Lease>('POST', pathOf(leases, { namespace }), { metadata: { name }, spec });
    return true;
  }

  /** Calls `lead` each time that this process becomes the leader, with a signal that ends its term. */
  async run(lead: (term: AbortSignal) => void, signal: AbortSignal): Promise<void> {
    let term: AbortController | undefined;
    let deadline: NodeJS.Timeout | undefined;
    const stepDown = (): void => {
      clearTimeout(deadline);
      if (term && !signal.aborted) this.log.warn('no longer leading');
      term?.abort();
      term = undefined;
    };
    signal.addEventListener('abort', stepDown);
    while (!signal.aborted) {
      const holds = await this.hold().catch((error: unknown) => {
        const status = error instanceof KubernetesError ? error.status : undefined;
        if (status !== 409) this.log.warn(`cannot hold the lease ${this.name}: ${messageOf(error)}`);
      });
      if (holds === false) stepDown();
      if (holds && !signal.aborted) {
        clearTimeout(deadline);
        deadline = setTimeout(stepDown, RENEW_WITHIN_MS);
        if (!term) {
          term = new AbortController();
          this.log.info('leading');
          lead(term.signal);
        }
      }
      await sleep(RETRY_MS, undefined, { signal }).catch(() => undefined);
    }
    // If this fails, the next leader only has to wait.
    if (this.lease?.spec.holderIdentity === this.identity)
      await this.kubernetes.patch(leases, this.lease, { spec: { holderIdentity: null } }).catch(() => undefined);
  }
}
