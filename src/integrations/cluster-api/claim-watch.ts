import { setTimeout as sleep } from 'node:timers/promises';
import { recordPath } from '../../apps/client/client.ts';
import { type Claim, claimSchema } from '../../contract/schema/claim.ts';
import { messageOf } from '../../contract/schema/errors.ts';
import { referenceTo } from '../../contract/schema/project-names.ts';
import type { Labels } from '../../contract/schema/record.ts';
import { scaled } from '../../platform/system/time.ts';
import { isEmpty, LABELS } from './claims.ts';
import type { Context } from './context.ts';
import { unlessNotFound } from './ingot.ts';
import { type KubeObject, pathOf } from './kubernetes/api.ts';
import { ANNOTATIONS, annotationOf, ingotClusters, ingotMachines } from './resources.ts';

const RETRY_MS = scaled(2000);
export const SWEEP_MS = scaled(5000);
/** Three of the server's heartbeats. */
const SILENCE_MS = 45_000;

/** Calls `changed` with the labels of each of the provider's claims that changes or goes, until `signal` ends it. */
export async function watchClaims(
  { ingot, log }: Context,
  namespace: string | undefined,
  signal: AbortSignal,
  changed: (labels: Labels, claim?: Claim) => void,
): Promise<void> {
  const known = new Map<string, Labels>();
  const gone = (id: string): void => {
    const labels = known.get(id);
    if (labels && known.delete(id)) changed(labels);
  };
  while (!signal.aborted) {
    const stream = new AbortController();
    const end = (): void => stream.abort();
    const silence = setTimeout(end, SILENCE_MS).unref();
    signal.addEventListener('abort', end);
    try {
      const { project } = await ingot.whoami();
      const selector = namespace ? `${LABELS.namespace}=${namespace}` : LABELS.namespace;
      const unseen = new Set(known.keys());
      for await (const event of ingot.client.watch(claimSchema, { selector }, stream.signal)) {
        silence.refresh();
        if (event.type === 'delete') gone(event.id);
        if (event.type === 'synced') unseen.forEach(gone);
        if (event.type !== 'put' || event.record.metadata.project !== project) continue;
        const { id, labels } = event.record.metadata;
        unseen.delete(id);
        known.set(id, labels);
        changed(labels, event.record);
      }
    } catch (error) {
      if (!signal.aborted) log.warn(`cannot watch claims: ${messageOf(error)}`);
    }
    clearTimeout(silence);
    signal.removeEventListener('abort', end);
    await sleep(RETRY_MS, undefined, { signal }).catch(() => undefined);
  }
}

/**
 * Deletes an empty claim that no object names. A request of a process that has died can make one after its object has
 * gone. A claim that has asked for a machine is never swept, since its object may have moved to another cluster.
 */
export async function sweepClaim(context: Context, namespace: string, id: string): Promise<number | undefined> {
  const { ingot, kubernetes } = context;
  const claim = await ingot.get(claimSchema, id).catch(unlessNotFound);
  if (!claim || !isEmpty(claim)) return undefined;
  const namesIt = (object?: KubeObject): boolean =>
    annotationOf(object, ANNOTATIONS.claim) === referenceTo(claim.metadata);
  const name = claim.metadata.labels[LABELS.machine];
  const owners = name
    ? [await kubernetes.get(ingotMachines, { namespace, name })]
    : (await kubernetes.request<{ items: KubeObject[] }>('GET', pathOf(ingotClusters, { namespace }))).items;
  if (owners.some(namesIt)) return SWEEP_MS;
  // Without `confirm`, Ingot refuses if it has taken a machine meanwhile.
  await ingot.request('DELETE', recordPath(claimSchema, id)).catch(unlessNotFound);
  return undefined;
}
