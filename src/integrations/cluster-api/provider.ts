import { setMaxListeners } from 'node:events';
import type { Client } from '../../apps/client/client.ts';
import { hasRole } from '../../contract/schema/access.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { Log } from '../../platform/system/log.ts';
import { reconcileCapacity } from './capacity.ts';
import { SWEEP_MS, sweepClaim, watchClaims } from './claim-watch.ts';
import { isEmpty, LABELS } from './claims.ts';
import { reconcileCluster } from './cluster.ts';
import { type Context, ingotClusterName, ingotMachineName, machineOf, machinesOf } from './context.ts';
import { Ingot } from './ingot.ts';
import { type Kind, type KubeObject, Kubernetes } from './kubernetes/api.ts';
import { Cache } from './kubernetes/cache.ts';
import { ownConfig } from './kubernetes/config.ts';
import { Election } from './kubernetes/lease.ts';
import { reconcileMachine } from './machine.ts';
import { reconcileNodes } from './nodes.ts';
import { Queue } from './queue.ts';
import * as kinds from './resources.ts';

export interface ProviderOptions {
  client: Client;
  kubeconfig?: string;
  /** By default all. */
  namespace?: string;
  watchFilter?: string;
  log: Log;
  signal: AbortSignal;
}

export const TOKEN_HINT =
  'Make one with: ingot token create cluster-api --role operator --project PROJECT --expires never';

/** Says which change starts which reconciliation. */
function startQueues(context: Context, namespace: string | undefined, signal: AbortSignal): void {
  const queue = (kind: string, reconcile: typeof reconcileMachine): Queue =>
    new Queue(kind, (...key) => reconcile(context, ...key), signal, context.log);
  const machines = queue(kinds.ingotMachines.plural, reconcileMachine);
  const clusters = queue(kinds.ingotClusters.plural, reconcileCluster);
  const templates = queue(kinds.ingotMachineTemplates.plural, reconcileCapacity);
  const nodes = queue('nodes', reconcileNodes);
  const sweeps = queue('claims', sweepClaim);

  const addCluster = (namespace = '', name?: string): void =>
    clusters.add(namespace, ingotClusterName(context.clusters.get(namespace, name)));
  const addMachinesOf = (namespace: string, name = ''): void => {
    for (const { own } of machinesOf(context, namespace, name)) machines.add(namespace, own.metadata.name);
    nodes.add(namespace, name);
  };
  const machineChanged = (machine: kinds.Machine | undefined): void => {
    if (!machine) return;
    const { namespace } = machine.metadata;
    nodes.add(namespace, machine.spec.clusterName);
    if (kinds.isControlPlane(machine)) addCluster(namespace, machine.spec.clusterName);
  };

  const addMachine = (namespace: string, name: string | undefined): void => {
    const own = context.ingotMachines.get(namespace, name);
    const machine = own && machineOf(context, own);
    // A new Machine's objects come in several steps, and to report each of them would double the writes.
    if (!machine?.spec.bootstrap.dataSecretName) machines.addSoon(namespace, name);
    else machines.add(namespace, name, { first: !kinds.annotationOf(own, kinds.ANNOTATIONS.claim) });
  };

  context.ingotMachines.onChange(
    ({ metadata }) => addMachine(metadata.namespace, metadata.name),
    // Its provider id and its conditions are this process's own writing.
    ({ metadata: { labels, annotations, ownerReferences, finalizers, deletionTimestamp }, spec, status }) => [
      [labels, annotations, ownerReferences, finalizers, deletionTimestamp],
      [{ ...spec, providerID: undefined }, status?.initialization],
    ],
  );
  context.ingotMachines.onChange(
    (own) => machineChanged(machineOf(context, own)),
    ({ metadata, spec, status }) => [metadata.ownerReferences, metadata.annotations, spec, status?.initialization],
  );
  context.machines.onChange(
    (machine) => {
      addMachine(machine.metadata.namespace, ingotMachineName(machine));
      machineChanged(machine);
    },
    ({ metadata, spec, status }) => [metadata.deletionTimestamp, spec, status?.nodeRef],
  );
  context.ingotClusters.onChange(({ metadata }) => clusters.add(metadata.namespace, metadata.name));
  context.ingotClusters.onChange(
    (own) => addMachinesOf(own.metadata.namespace, kinds.ownerName(own, 'Cluster')),
    ({ metadata, spec }) => [metadata.ownerReferences, metadata.annotations, spec],
  );
  context.clusters.onChange(
    (cluster) => {
      clusters.add(cluster.metadata.namespace, ingotClusterName(cluster));
      addMachinesOf(cluster.metadata.namespace, cluster.metadata.name);
      for (const { metadata } of context.ingotMachineTemplates.list(cluster.metadata.namespace))
        templates.add(metadata.namespace, metadata.name);
    },
    ({ metadata, spec, status }) => [metadata.deletionTimestamp, spec, status?.initialization],
  );
  context.ingotMachineTemplates.onChange(
    ({ metadata: { namespace, name } }) => {
      templates.add(namespace, name);
      for (const { metadata } of context.ingotClusters.list(namespace)) clusters.add(namespace, metadata.name);
    },
    ({ metadata, spec }) => [metadata.annotations, spec],
  );
  void watchClaims(context, namespace, signal, (labels, claim) => {
    const [namespace, machine] = [labels[LABELS.namespace], labels[LABELS.machine]];
    // An empty claim is nearly always about to be filled, by the reconciliation that has made it.
    if (claim && isEmpty(claim)) setTimeout(() => sweeps.add(namespace, claim.metadata.id), SWEEP_MS).unref();
    else machines.add(namespace, machine);
    // Any machine that is taken or released may change the failure domains that have a free one.
    clusters.addSoon(namespace, ingotClusterName(context.clusters.get(namespace ?? '', labels[LABELS.cluster])));
  });
}

async function lead(kubernetes: Kubernetes, ingot: Ingot, options: ProviderOptions): Promise<void> {
  const { namespace, watchFilter, signal, log } = options;
  setMaxListeners(0, signal);
  const labelSelector = watchFilter && `${kinds.WATCH_FILTER_LABEL}=${watchFilter}`;
  const cache = <T extends KubeObject>(kind: Kind<T>, labelSelector?: string): Cache<T> =>
    new Cache(kubernetes, kind, { namespace, labelSelector, signal, log });
  const caches = {
    clusters: cache(kinds.clusters),
    machines: cache(kinds.machines),
    ingotClusters: cache(kinds.ingotClusters, labelSelector),
    ingotMachines: cache(kinds.ingotMachines, labelSelector),
    ingotMachineTemplates: cache(kinds.ingotMachineTemplates, labelSelector),
  };
  await Promise.all(Object.values(caches).map(({ filled }) => filled));
  startQueues({ kubernetes, ingot, log, ...caches }, namespace, signal);
}

/** A wrong token ends the process at once. A server that is down does not. */
async function checkToken(ingot: Ingot, log: Log): Promise<void> {
  const identity = await ingot.whoami().catch((error: IngotError) => {
    // The client's own advice is for a person's shell.
    const inPod =
      process.env.KUBERNETES_SERVICE_HOST && '. In a pod, the Secret ingot-provider gives url, token and ca.crt';
    const message = error.message + (inPod ?? '');
    if (error.code !== 'unavailable') throw new IngotError(error.code, message);
    log.warn(message);
  });
  if (!identity) return;
  const { name, role, project, expiresAt } = identity;
  const warn = (problem: string): void => log.warn(`the token "${name}" ${problem}. ${TOKEN_HINT}`);
  if (!hasRole(role, 'operator'))
    throw new IngotError('forbidden', `the token "${name}" has the role ${role}. ${TOKEN_HINT}`);
  if (!project) warn("is the site's, so a cluster can take any available machine");
  if (expiresAt) warn(`expires at ${expiresAt}`);
}

/** Runs until `signal` ends it. */
export async function runProvider(options: ProviderOptions): Promise<void> {
  const { client, kubeconfig, namespace, watchFilter, log, signal } = options;
  const kubernetes = new Kubernetes(ownConfig(kubeconfig));
  const ingot = new Ingot(client);
  await checkToken(ingot, log);
  const lease = ['ingot-provider', namespace, watchFilter].filter(Boolean).join('-').toLowerCase().replaceAll('_', '-');
  await new Election(kubernetes, lease, log).run(
    (term) => void lead(kubernetes, ingot, { ...options, signal: term }),
    signal,
  );
  kubernetes.close();
}
