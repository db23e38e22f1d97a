import { hardwareSchema } from '../../contract/schema/hardware.ts';
import { scaled } from '../../platform/system/time.ts';
import { OwnClaim } from './claims.ts';
import { type Context, machinesOf, type Pair } from './context.ts';
import { type Next, nextOfControlPlane } from './control-plane.ts';
import { guardEndpoint, settleEndpoint } from './endpoint.ts';
import { failureDomainsOf, recentFailures, selectorOf } from './placement.ts';
import {
  type FailureDomain,
  type IngotCluster,
  type IngotMachineSpec,
  ingotClusters,
  isControlPlane,
  isManagedElsewhere,
  isPaused,
  isUnhealthy,
  ownerName,
} from './resources.ts';
import { NotReady, Subject } from './subject.ts';

/** Neither control planes nor the pool are watched. */
const FIRST_RECHECK_MS = scaled(2000);
const RECHECK_MS = scaled(30_000);
/** kubectl makes a cluster's objects one by one, and the domains to offer depend on the control plane's template. */
const APPLY_MS = 10_000;

type Own = Subject<IngotCluster>;

async function failureDomains(
  { context: { ingot }, object }: Own,
  claim: OwnClaim,
  controlPlane: Pair[],
  next: IngotMachineSpec,
): Promise<FailureDomain[]> {
  const topologyKey = object.spec?.failureDomainLabel;
  if (!topologyKey) return [];
  const all = await ingot.survey({ topologyKey });
  const [reserved] = claim.isOwn ? (claim.record?.status.members ?? []) : [];
  // The first Machine must be given the domain of the machine that waits for it.
  if (reserved) {
    const { labels } = (await ingot.get(hardwareSchema, reserved.hardwareId)).metadata;
    return failureDomainsOf(all, { ...all, domains: [] }, labels[topologyKey] ? [labels[topologyKey]] : []);
  }
  const exclude = Object.keys(recentFailures(object));
  // The replacement of a Machine follows its deletion at once, so the offer must come before its machine is free.
  const leaving = controlPlane.flatMap(({ machine, own: { status } }) =>
    machine.metadata.deletionTimestamp && status?.initialization?.provisioned && !isUnhealthy(machine)
      ? (status.failureDomain ?? [])
      : [],
  );
  return failureDomainsOf(all, await ingot.survey({ topologyKey, selector: selectorOf(next), exclude }), leaving);
}

async function provide(own: Own, claim: OwnClaim, controlPlane: Pair[]): Promise<Next> {
  const { context, cluster } = own;
  if (!cluster) throw new NotReady('WaitingForOwner', 'no Cluster owns it yet');
  await own.mark();
  await context.ingot.whoami();
  const next = await nextOfControlPlane(context, cluster);
  await settleEndpoint(own, claim, controlPlane, next);
  const { metadata, spec: given, status } = own.object;
  const isNew = !status?.initialization && Date.now() < Date.parse(metadata.creationTimestamp) + APPLY_MS;
  if (next.unknown instanceof NotReady && given?.failureDomainLabel && isNew) throw next.unknown;
  const spec = next.spec ?? controlPlane.at(-1)?.own.spec ?? {};
  const domains = await failureDomains(own, claim, controlPlane, spec);
  own.status.failureDomains = domains.length > 0 ? domains : undefined;
  own.status.initialization = { provisioned: true };
  return next;
}

export async function reconcileCluster(context: Context, namespace: string, name: string): Promise<number | undefined> {
  const object = context.ingotClusters.get(namespace, name);
  if (!object || isManagedElsewhere(object)) return undefined;
  const own = new Subject(context, ingotClusters, object, ownerName(object, 'Cluster'));
  const claim = new OwnClaim(own);
  if (isPaused(object, own.cluster)) {
    await own.reportPaused();
    await claim.hold();
    return claim.recheckMs;
  }
  const controlPlane = machinesOf(context, namespace, own.clusterName ?? '').filter(({ machine }) =>
    isControlPlane(machine),
  );
  await guardEndpoint(own, controlPlane);
  let awaitsControlPlane = false;
  if (!object.metadata.deletionTimestamp)
    await own.settle(async () => {
      awaitsControlPlane = (await provide(own, claim, controlPlane)).unknown instanceof NotReady;
    });
  else if (own.hasFinalizer)
    await own.settle(async () => {
      await claim.release();
      await own.dropFinalizer();
    });
  const isStarting = awaitsControlPlane || (own.cluster && !own.object.status?.initialization?.provisioned);
  return Math.min(isStarting ? FIRST_RECHECK_MS : RECHECK_MS, claim.recheckMs);
}
