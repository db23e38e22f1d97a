// A control plane makes no Machine until the cluster has an endpoint. So if none is given, the IngotCluster claims the
// first control-plane machine itself, and hands that claim to the first IngotMachine of the control plane.

import type { Claim } from '../../contract/schema/claim.ts';
import { LABELS, type OwnClaim } from './claims.ts';
import type { Pair } from './context.ts';
import { placementOf } from './placement.ts';
import {
  ANNOTATIONS,
  annotationOf,
  type Cluster,
  type IngotCluster,
  type IngotMachineSpec,
  isControlPlane,
  isManagedElsewhere,
  type Machine,
  machines,
} from './resources.ts';
import { NotReady, type Subject } from './subject.ts';

const API_PORT = 6443;
/** Cluster API neither drains nor deletes a Machine that has this annotation. */
const DELETION_HOOK = 'pre-drain.delete.hook.machine.cluster.x-k8s.io/ingot-api-endpoint';

type Own = Subject<IngotCluster>;

const hasEndpoint = (...objects: (IngotCluster | Cluster | undefined)[]): boolean =>
  objects.some((each) => each?.spec?.controlPlaneEndpoint?.host);

/** The cluster's claim, if it is meant for this IngotMachine. */
export function endpointClaimFor(
  name: string,
  machine: Machine,
  ingotCluster: IngotCluster | undefined,
  cluster: Cluster | undefined,
): { name: string } | 'undecided' | undefined {
  if (!isControlPlane(machine) || !ingotCluster || isManagedElsewhere(ingotCluster)) return undefined;
  const claim = annotationOf(ingotCluster, ANNOTATIONS.claim);
  if (!claim) return hasEndpoint(ingotCluster, cluster) ? undefined : 'undecided';
  const first = annotationOf(ingotCluster, ANNOTATIONS.endpointMachine);
  if (!first) return 'undecided';
  return first === name ? { name: claim } : undefined;
}

function portOf({ object, cluster }: Own): number {
  return object.spec?.controlPlaneEndpoint?.port || cluster?.spec?.clusterNetwork?.apiServerPort || API_PORT;
}

async function reserve(own: Own, claim: OwnClaim, spec: IngotMachineSpec, domain?: string): Promise<void> {
  await own.mark({ [ANNOTATIONS.claim]: claim.name ?? (await claim.newName()) });
  if ((await claim.read()) && !claim.isOwn)
    throw new NotReady('ClaimConflict', `the claim ${claim.name} is another object's. Delete this copy`);
  if (!claim.record?.status.members.length)
    await claim.ask(async () => ({ ...placementOf(spec, own.object, domain), staticAddress: true }));
  const {
    message,
    members: [member],
  } = (claim.record as Claim).status;
  if (!member) throw new NotReady('WaitingForMachine', `with no spec.controlPlaneEndpoint, it ${message}`);
  await own.patch({
    metadata: { annotations: { [ANNOTATIONS.endpointHardware]: member.providerId } },
    spec: { controlPlaneEndpoint: { host: member.address, port: portOf(own) } },
  });
}

/** An upgrade would otherwise replace the machine, and leave the cluster with no API. A person can remove the hook. */
export async function guardEndpoint({ context, object, cluster }: Own, controlPlane: Pair[]): Promise<void> {
  const first = annotationOf(object, ANNOTATIONS.endpointMachine);
  const { machine } = controlPlane.find(({ own }) => own.metadata.name === first) ?? {};
  if (!machine) return;
  const isEnding = !cluster || cluster.metadata.deletionTimestamp || object.metadata.deletionTimestamp;
  const isGuarded = annotationOf(machine, DELETION_HOOK) !== undefined;
  const set = (value: string | null): Promise<unknown> =>
    context.kubernetes.patch(machines, machine, { metadata: { annotations: { [DELETION_HOOK]: value } } });
  if (isEnding && isGuarded) await set(null);
  if (!isEnding && !isGuarded && machine.status?.nodeRef && !machine.metadata.deletionTimestamp) await set('ingot');
}

async function handOver(own: Own, claim: OwnClaim, providerId: string, controlPlane: Pair[]): Promise<void> {
  const record = claim.record ?? (await claim.read());
  if (!record?.status.members.some((member) => member.providerId === providerId)) {
    const message = `its endpoint was the address of ${providerId}, which has left the cluster`;
    throw new NotReady('EndpointLost', `${message}. An endpoint cannot change, so make the cluster anew`);
  }
  if (LABELS.machine in record.metadata.labels) return;
  await claim.renew();
  const names = controlPlane.flatMap(({ own: { metadata } }) => (metadata.deletionTimestamp ? [] : metadata.name));
  const [first] = names;
  if (first && !names.includes(annotationOf(own.object, ANNOTATIONS.endpointMachine) ?? ''))
    await own.mark({ [ANNOTATIONS.endpointMachine]: first });
}

/** `next` is what the control plane's next machine will ask for. */
export async function settleEndpoint(
  own: Own,
  claim: OwnClaim,
  controlPlane: Pair[],
  next: IngotMachineSpec | 'unknown' | undefined,
): Promise<void> {
  if (!hasEndpoint(own.object, own.cluster)) {
    const [first] = controlPlane;
    if (first) await reserve(own, claim, first.own.spec ?? {}, first.machine.spec.failureDomain);
    else if (next === 'unknown')
      throw new NotReady(
        'WaitingForControlPlane',
        'it has no spec.controlPlaneEndpoint, and its control plane or the template of that does not exist yet',
      );
    else if (next) await reserve(own, claim, next);
    else return;
  }
  const providerId = annotationOf(own.object, ANNOTATIONS.endpointHardware);
  if (providerId) return handOver(own, claim, providerId, controlPlane);
  const { host, port } = own.object.spec?.controlPlaneEndpoint ?? {};
  if (host && !port) await own.patch({ spec: { controlPlaneEndpoint: { port: portOf(own) } } });
  // The endpoint was given while the claim waited.
  if (claim.name) {
    await claim.release();
    await own.patch({ metadata: { annotations: { [ANNOTATIONS.claim]: null } } });
  }
}
