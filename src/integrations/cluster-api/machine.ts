import type { Claim, Member } from '../../contract/schema/claim.ts';
import { hardwareSchema, hostnameOf, staticAddresses } from '../../contract/schema/hardware.ts';
import { scaled } from '../../platform/system/time.ts';
import { readBootstrap, workOf } from './bootstrap.ts';
import { isEmpty, OwnClaim } from './claims.ts';
import { type Context, ingotClusterName, machineOf } from './context.ts';
import { endpointClaimFor, lostEndpoint } from './endpoint.ts';
import { placementOf, recentFailures } from './placement.ts';
import { notInstalled, withoutMachine } from './reasons.ts';
import {
  ANNOTATIONS,
  CLUSTER_NAME_LABEL,
  type IngotCluster,
  type IngotMachine,
  ingotClusters,
  ingotMachines,
  isPaused,
  isUnhealthy,
  type Machine,
  machines,
  ownerName,
} from './resources.ts';
import { NotReady, Subject } from './subject.ts';

/** Secrets are not watched, because that would need the right to list them all. */
const SECRET_RECHECK_MS = scaled(5000);

type Own = Subject<IngotMachine>;

const cachedIngotCluster = ({ context, namespace, cluster }: Own): IngotCluster | undefined =>
  context.ingotClusters.get(namespace, ingotClusterName(cluster));

async function currentIngotCluster({ context, namespace, cluster }: Own): Promise<IngotCluster | undefined> {
  const name = ingotClusterName(cluster);
  return name === undefined ? undefined : context.kubernetes.get(ingotClusters, { namespace, name });
}

/** Stores the name of its claim, once it has all that an install needs. Returns whether that claim is still to be made. */
async function nameClaim(own: Own, claim: OwnClaim, machine: Machine): Promise<boolean> {
  const wait = async (reason: string, message: string): Promise<never> => {
    await own.mark();
    throw new NotReady(reason, message);
  };
  if (!own.cluster?.status?.initialization?.infrastructureProvisioned)
    await wait('WaitingForCluster', `the infrastructure of the Cluster ${own.clusterName} is not provisioned yet`);
  if (!machine.spec.bootstrap.dataSecretName)
    await wait('WaitingForBootstrapData', 'its Machine has no bootstrap data yet');
  const lost = lostEndpoint(cachedIngotCluster(own));
  if (lost) await wait(lost.reason, `its cluster has no API: ${lost.message}`);
  const reserved = endpointClaimFor(own.name, machine, cachedIngotCluster(own), own.cluster);
  if (reserved === 'undecided') await wait('WaitingForCluster', "the cluster's endpoint has no machine yet");
  await own.mark({ [ANNOTATIONS.claim]: typeof reserved === 'object' ? reserved.name : await claim.newName() });
  return reserved === undefined;
}

async function describe(own: Own, { hardwareId }: Member): Promise<void> {
  const { metadata, spec, status } = await own.context.ingot.get(hardwareSchema, hardwareId);
  const fixed = staticAddresses(spec);
  const ips = fixed.length > 0 ? fixed : [status.address ?? []].flat();
  const label = cachedIngotCluster(own)?.spec?.failureDomainLabel;
  own.status.hardware = metadata.name;
  own.status.failureDomain = Object.entries(metadata.labels).find(([key]) => key === label)?.[1] || undefined;
  own.status.addresses = [
    { type: 'Hostname', address: hostnameOf(metadata.name, spec) },
    ...ips.map((address) => ({ type: 'InternalIP' as const, address })),
  ];
}

/** Until it has a machine, the claim follows the spec and the list of failed machines. */
async function ask(own: Own, claim: OwnClaim, machine: Machine): Promise<void> {
  const { spec = {} } = own.object;
  const { spec: asked, status } = claim.record ?? {};
  if (spec.providerID || status?.expiredAt || (asked?.template && status?.spent && !claim.isHeld)) return;
  await claim.ask(async () => {
    const [work, ingotCluster] = await Promise.all([workOf(own.context, spec, machine), currentIngotCluster(own)]);
    return { ...placementOf(spec, ingotCluster, machine.spec.failureDomain), ...work };
  });
}

async function provide(own: Own, claim: OwnClaim, machine: Machine | undefined): Promise<void> {
  if (!machine) throw new NotReady('WaitingForOwner', 'no Machine owns it yet');
  const isNew = claim.name === undefined && (await nameClaim(own, claim, machine));
  await own.mark();
  if (!isNew) await claim.readOwn();
  await claim.renew();
  await ask(own, claim, machine);
  const { record } = claim;
  const { providerID } = own.object.spec ?? {};
  const member = record?.status.members.find(({ providerId }) => providerId === (providerID ?? providerId));
  if (!record || !member) throw withoutMachine(record, providerID, machine);
  // Cluster API finds the Node and the etcd member by it, also if the install fails after the machine has joined.
  if (!providerID) await own.patch({ spec: { providerID: member.providerId } });
  const { status } = own.object;
  const isReady = status?.initialization?.provisioned || record.status.state === 'ready';
  if (!status?.hardware || (isReady && !status.initialization?.provisioned)) await describe(own, member);
  if (!isReady) throw await notInstalled(record, member, () => readBootstrap(own.context, machine));
  own.status.initialization = { provisioned: true };
}

/** Tells the cluster to avoid the machine, if it goes because it has failed. */
async function noteFailure(own: Own, { status: { state, members } }: Claim): Promise<void> {
  const { context, namespace, object } = own;
  const [member] = members;
  const name = ownerName(object, 'Machine');
  const machine = member && name ? await context.kubernetes.get(machines, { namespace, name }) : undefined;
  if (!member || !(state === 'failed' || (machine && isUnhealthy(machine)))) return;
  const ingotCluster = await currentIngotCluster(own);
  if (!ingotCluster) return;
  const failed = JSON.stringify({ ...recentFailures(ingotCluster), [member.hardwareId]: new Date().toISOString() });
  await context.kubernetes.patch(ingotClusters, ingotCluster, {
    metadata: { annotations: { [ANNOTATIONS.failed]: failed } },
  });
}

export async function reconcileMachine(context: Context, namespace: string, name: string): Promise<number | undefined> {
  const object = context.ingotMachines.get(namespace, name);
  if (!object) return undefined;
  const machine = machineOf(context, object);
  const clusterName = machine?.spec.clusterName ?? object.metadata.labels?.[CLUSTER_NAME_LABEL];
  const own = new Subject(context, ingotMachines, object, clusterName);
  const claim = new OwnClaim(own, name);
  if (isPaused(object, own.cluster)) {
    await own.reportPaused();
    await claim.hold();
  } else if (!object.metadata.deletionTimestamp) await own.settle(() => provide(own, claim, machine));
  else if (own.hasFinalizer)
    await own.settle(async () => {
      await claim.release((record) => noteFailure(own, record));
      await own.dropFinalizer();
    });
  return claim.record && isEmpty(claim.record) ? SECRET_RECHECK_MS : claim.recheckMs;
}
