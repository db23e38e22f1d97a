// The provider's kinds, and what it reads of Cluster API's (contract v1beta2).

import type { ClaimSpec } from '../../contract/schema/claim.ts';
import type { Kind, KubeObject } from './kubernetes/api.ts';

export const GROUP = 'infrastructure.cluster.x-k8s.io';
export const VERSION = 'v1alpha1';
const CORE_GROUP = 'cluster.x-k8s.io';

export const FINALIZER = `${GROUP}/ingot`;

/** `clusterctl move` drops each status and changes each uid, so what must last is in these. */
export const ANNOTATIONS = {
  /** The full name of the object's claim. It is stored before the claim is made. */
  claim: `ingot.${GROUP}/claim`,
  /** On an IngotCluster whose endpoint is a machine's own address: that machine's provider id. */
  endpointHardware: `ingot.${GROUP}/endpoint-hardware`,
  /** And the IngotMachine that gets that machine. */
  endpointMachine: `ingot.${GROUP}/endpoint-machine`,
  /** On an IngotCluster: JSON, with the time of each recent failure by the machine's id. */
  failed: `ingot.${GROUP}/failed-machines`,
};

export const CLUSTER_NAME_LABEL = `${CORE_GROUP}/cluster-name`;
export const WATCH_FILTER_LABEL = `${CORE_GROUP}/watch-filter`;

export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
  observedGeneration?: number;
  lastTransitionTime: string;
}

export interface Reference {
  apiGroup: string;
  kind: string;
  name: string;
}

interface Endpoint {
  host?: string;
  port?: number;
}

interface Provisioned {
  initialization?: { provisioned?: boolean };
  conditions?: Condition[];
}

export interface Cluster extends KubeObject {
  spec?: {
    paused?: boolean;
    controlPlaneEndpoint?: Endpoint;
    clusterNetwork?: { apiServerPort?: number };
    infrastructureRef?: Reference;
    controlPlaneRef?: Reference;
  };
  status?: { initialization?: { infrastructureProvisioned?: boolean } };
}

export interface Machine extends KubeObject {
  spec: {
    clusterName: string;
    version?: string;
    failureDomain?: string;
    bootstrap: { dataSecretName?: string; configRef?: Reference };
    infrastructureRef: Reference;
  };
  status?: { nodeRef?: { name: string }; conditions?: Condition[] };
}

export interface Secret extends KubeObject {
  data?: Record<string, string>;
}

export interface FailureDomain {
  name: string;
  controlPlane: boolean;
}

export interface IngotCluster extends KubeObject {
  spec?: { controlPlaneEndpoint?: Endpoint; failureDomainLabel?: string };
  status?: Provisioned & { failureDomains?: FailureDomain[] };
}

/** The API server cannot check `selector` and `prefer`, so they may hold anything. */
export type IngotMachineSpec = Pick<ClaimSpec, 'placementGroup' | 'template' | 'templateRevision' | 'params'> & {
  selector?: unknown;
  prefer?: unknown;
  providerID?: string;
};

export interface Address {
  type: 'Hostname' | 'InternalIP';
  address: string;
}

export interface IngotMachine extends KubeObject {
  spec?: IngotMachineSpec;
  status?: Provisioned & { hardware?: string; addresses?: Address[]; failureDomain?: string };
}

export interface IngotMachineTemplate extends KubeObject {
  spec: { template: { spec?: IngotMachineSpec } };
  status?: { capacity?: Record<string, string>; nodeInfo?: object };
}

const [core, own] = [`${CORE_GROUP}/v1beta2`, `${GROUP}/${VERSION}`];

export const secrets: Kind<Secret> = { apiVersion: 'v1', plural: 'secrets' };
export const clusters: Kind<Cluster> = { apiVersion: core, plural: 'clusters' };
export const machines: Kind<Machine> = { apiVersion: core, plural: 'machines' };
export const ingotClusters: Kind<IngotCluster> = { apiVersion: own, plural: 'ingotclusters' };
export const ingotMachines: Kind<IngotMachine> = { apiVersion: own, plural: 'ingotmachines' };
export const ingotMachineTemplates: Kind<IngotMachineTemplate> = { apiVersion: own, plural: 'ingotmachinetemplates' };

export const annotationOf = (object: KubeObject | undefined, key: string): string | undefined =>
  object?.metadata.annotations?.[key];

export function ownerName({ metadata }: KubeObject, kind: 'Cluster' | 'Machine'): string | undefined {
  return metadata.ownerReferences?.find((each) => each.kind === kind && each.apiVersion.startsWith(`${CORE_GROUP}/`))
    ?.name;
}

/** The name in a reference, if it is to that kind of this provider's. */
export const nameIn = (reference: Partial<Reference> | undefined, kind: string): string | undefined =>
  reference?.kind === kind ? reference.name : undefined;

/** `clusterctl move` deletes what it has copied, and that must release nothing. */
export function isPaused(object: KubeObject, cluster: Cluster | undefined): boolean {
  const marks = [`${CORE_GROUP}/paused`, `clusterctl.${CORE_GROUP}/delete-for-move`];
  return cluster?.spec?.paused === true || marks.some((key) => annotationOf(object, key) !== undefined);
}

/** The contract calls it a label, and Cluster API's code reads an annotation. */
export function isManagedElsewhere({ metadata: { annotations, labels } }: IngotCluster): boolean {
  return `${CORE_GROUP}/managed-by` in { ...annotations, ...labels };
}

export const isControlPlane = ({ metadata }: Machine): boolean =>
  metadata.labels?.[`${CORE_GROUP}/control-plane`] !== undefined;

/** Whether a MachineHealthCheck has found it unhealthy, or a person has asked for its remediation. */
export function isUnhealthy(machine: Machine): boolean {
  const isFailedCheck = ({ type, status }: Condition): boolean =>
    (type === 'HealthCheckSucceeded' || type === 'OwnerRemediated') && status === 'False';
  return (
    annotationOf(machine, `${CORE_GROUP}/remediate-machine`) !== undefined ||
    Boolean(machine.status?.conditions?.some(isFailedCheck))
  );
}
