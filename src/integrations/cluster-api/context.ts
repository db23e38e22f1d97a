import type { Log } from '../../platform/system/log.ts';
import type { Ingot } from './ingot.ts';
import type { Kubernetes } from './kubernetes/api.ts';
import type { Cache } from './kubernetes/cache.ts';
import {
  type Cluster,
  type IngotCluster,
  type IngotMachine,
  type IngotMachineTemplate,
  type Machine,
  nameIn,
  ownerName,
} from './resources.ts';

/** What the reconcilers work with, for one term as the leader. */
export interface Context {
  kubernetes: Kubernetes;
  ingot: Ingot;
  log: Log;
  clusters: Cache<Cluster>;
  machines: Cache<Machine>;
  ingotClusters: Cache<IngotCluster>;
  ingotMachines: Cache<IngotMachine>;
  ingotMachineTemplates: Cache<IngotMachineTemplate>;
}

export interface Pair {
  machine: Machine;
  own: IngotMachine;
}

export const ingotClusterName = (cluster: Cluster | undefined): string | undefined =>
  nameIn(cluster?.spec?.infrastructureRef, 'IngotCluster');

export const ingotMachineName = ({ spec }: Machine): string | undefined =>
  nameIn(spec.infrastructureRef, 'IngotMachine');

export const machineOf = (context: Context, own: IngotMachine): Machine | undefined =>
  context.machines.get(own.metadata.namespace, ownerName(own, 'Machine'));

/** A cluster's Machines with their IngotMachines, oldest first. */
export function machinesOf(context: Context, namespace: string, cluster: string): Pair[] {
  const order = ({ machine: { metadata } }: Pair): string => `${metadata.creationTimestamp} ${metadata.name}`;
  return context.machines
    .list(namespace)
    .flatMap((machine) => {
      const own =
        machine.spec.clusterName === cluster && context.ingotMachines.get(namespace, ingotMachineName(machine));
      return own ? { machine, own } : [];
    })
    .sort((a, b) => (order(a) < order(b) ? -1 : 1));
}
