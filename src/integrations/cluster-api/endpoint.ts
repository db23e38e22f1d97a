// A control plane makes no Machine until the cluster has an endpoint. So if none is given, the IngotCluster claims the
// first control-plane machine itself, and hands that claim to the first IngotMachine of the control plane.

import type { Claim } from '../../contract/schema/claim.ts';
import { LABELS, type OwnClaim } from './claims.ts';
import type { Pair } from './context.ts';
import type { Next } from './control-plane.ts';
import { placementOf } from './placement.ts';
import {
  ANNOTATIONS,
  annotationOf,
  type Cluster,
  type Condition,
  type IngotCluster,
  type IngotMachineSpec,
  isControlPlane,
  isManagedElsewhere,
  type Machine,
  machines,
} from './resources.ts';
import { NotReady, type Subject } from './subject.ts';

const API_PORT = 6443;
/** Cluster API neither drains nor deletes a Machine that has these. It passes over the first for a last control-plane Machine. */
const DELETION_HOOKS = ['pre-drain', 'pre-terminate'].map(
  (step) => `${step}.delete.hook.machine.cluster.x-k8s.io/ingot-api-endpoint`,
);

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

export const lostEndpoint = (ingotCluster: IngotCluster | undefined): Condition | undefined =>
  ingotCluster?.status?.conditions?.find(({ reason }) => reason === 'EndpointLost');

function portOf({ object, cluster }: Own): number {
  return object.spec?.controlPlaneEndpoint?.port || cluster?.spec?.clusterNetwork?.apiServerPort || API_PORT;
}

async function reserve(own: Own, claim: OwnClaim, spec: IngotMachineSpec, domain?: string): Promise<void> {
  await own.mark({ [ANNOTATIONS.claim]: claim.name ?? (await claim.newName()) });
  await claim.readOwn();
  if (!claim.record?.status.spent)
    await claim.ask(async () => ({ ...placementOf(spec, own.object, domain), staticAddress: true }));
  const {
    message,
    spent,
    members: [member],
  } = (claim.record as Claim).status;
  // No address was given out yet, so another machine will do.
  if (!member && spent) await claim.release();
  if (!member) throw new NotReady('WaitingForMachine', `with no spec.controlPlaneEndpoint, it ${message}`);
  await own.patch({
    metadata: { annotations: { [ANNOTATIONS.endpointHardware]: member.providerId } },
    spec: { controlPlaneEndpoint: { host: member.address, port: portOf(own) } },
  });
}

/** An upgrade would otherwise replace the machine, and leave the cluster with no API. A person can remove the hooks. */
export async function guardEndpoint({ context, object, cluster }: Own, controlPlane: Pair[]): Promise<void> {
  const first = annotationOf(object, ANNOTATIONS.endpointMachine);
  const { machine } = controlPlane.find(({ own }) => own.metadata.name === first) ?? {};
  if (!machine) return;
  const isEnding = !cluster || cluster.metadata.deletionTimestamp || object.metadata.deletionTimestamp;
  const isGuarded = DELETION_HOOKS.some((hook) => annotationOf(machine, hook) !== undefined);
  const set = (value: string | null): Promise<unknown> => {
    const annotations = Object.fromEntries(DELETION_HOOKS.map((hook) => [hook, value]));
    return context.kubernetes.patch(machines, machine, { metadata: { annotations } });
  };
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

export async function settleEndpoint(own: Own, claim: OwnClaim, controlPlane: Pair[], next: Next): Promise<void> {
  if (!hasEndpoint(own.object, own.cluster)) {
    const [first] = controlPlane;
    if (first) await reserve(own, claim, first.own.spec ?? {}, first.machine.spec.failureDomain);
    else if (next.unknown) throw next.unknown;
    else if (next.spec) await reserve(own, claim, next.spec);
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
