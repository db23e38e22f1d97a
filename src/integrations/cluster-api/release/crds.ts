import { LABEL_KEY } from '../../../contract/schema/record.ts';
import { CLUSTER_NAME_LABEL, GROUP, VERSION } from '../resources.ts';

type Schema = Record<string, unknown>;

const object = (properties: Record<string, Schema>, more: Schema = {}): Schema => ({
  type: 'object',
  properties,
  ...more,
});
const text = (description?: string, more: Schema = {}): Schema => ({ type: 'string', description, ...more });
const listOf = (items: Schema, more: Schema = {}): Schema => ({ type: 'array', items, ...more });
const keyedBy = (key: string): Schema => ({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] });
const texts = { type: 'object', additionalProperties: { type: 'string' } };
/** Ingot checks these, and its refusal is the Ready condition's message. */
const unchecked = (description: string): Schema => ({ description, 'x-kubernetes-preserve-unknown-fields': true });

const selector = unchecked('Labels such as {role: worker}, a text such as "rack in (r1,r2)", or {labels, match}.');

const clusterSpec = {
  controlPlaneEndpoint: object(
    {
      host: text(undefined, { maxLength: 512 }),
      port: { type: 'integer', format: 'int32', minimum: 0, maximum: 65535 },
    },
    { description: "Where the cluster's API is reached. By default the address of its first control-plane machine." },
  ),
  failureDomainLabel: text("The machines' label whose values are the failure domains, such as rack.", {
    pattern: `(?i)${LABEL_KEY.source}`,
  }),
};

const machineSpec = {
  selector,
  prefer: listOf(
    object({ weight: { type: 'integer', minimum: 1, maximum: 100 }, selector }, { required: ['selector'] }),
    {
      description: 'Each machine scores the sum of the weights that it matches. The highest score is chosen.',
    },
  ),
  placementGroup: text("A placement group in the provider's project.", { minLength: 1 }),
  template: text("One of Ingot's templates. By default the stock one for the bootstrap data's format.", {
    minLength: 1,
  }),
  templateRevision: { type: 'integer', minimum: 1, description: 'By default the newest.' },
  params: { type: 'object', ...unchecked("The template's parameters. In image, {version} is the Machine's version.") },
};

const progress = {
  initialization: object({ provisioned: { type: 'boolean' } }),
  conditions: listOf(
    object(
      {
        type: text(),
        status: text(undefined, { enum: ['True', 'False', 'Unknown'] }),
        reason: text(),
        message: text(),
        observedGeneration: { type: 'integer', format: 'int64' },
        lastTransitionTime: text(undefined, { format: 'date-time' }),
      },
      { required: ['type', 'status'] },
    ),
    keyedBy('type'),
  ),
};

const templateOf = (spec: Record<string, Schema>): Schema =>
  object(
    { template: object({ metadata: object({ labels: texts, annotations: texts }), spec: object(spec) }) },
    { required: ['template'] },
  );

const readiness = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;
const CLUSTER = { Cluster: `.metadata.labels['${CLUSTER_NAME_LABEL.replaceAll('.', '\\.')}']` };
const READY = { Ready: readiness('status'), Reason: readiness('reason'), Message: readiness('message') };

function crd(
  kind: string,
  description: string,
  parts: Record<string, Schema>,
  columns: Record<string, string>,
): object {
  const plural = `${kind.toLowerCase()}s`;
  const head = { apiVersion: text(), kind: text(), metadata: { type: 'object' } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}`, labels: { 'cluster.x-k8s.io/v1beta2': VERSION } },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), categories: ['cluster-api'] },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          subresources: parts.status && { status: {} },
          additionalPrinterColumns: [
            ...Object.entries(columns).map(([name, jsonPath]) => ({ name, type: 'string', jsonPath })),
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: { openAPIV3Schema: object({ ...head, ...parts }, { description }) },
        },
      ],
    },
  };
}

/** The templates may be changed, so the dry runs of a ClusterClass need no webhook to let them through. */
export const crds: object[] = [
  crd(
    'IngotCluster',
    "A cluster's endpoint and failure domains.",
    {
      spec: object(clusterSpec),
      status: object({
        ...progress,
        failureDomains: listOf(
          object({ name: text(), controlPlane: { type: 'boolean' }, attributes: texts }, { required: ['name'] }),
          keyedBy('name'),
        ),
      }),
    },
    { ...CLUSTER, Endpoint: '.spec.controlPlaneEndpoint.host', ...READY },
  ),
  crd('IngotClusterTemplate', 'The IngotCluster of a ClusterClass.', { spec: templateOf(clusterSpec) }, {}),
  crd(
    'IngotMachine',
    'One machine that is claimed from Ingot and installed. Deleting this erases it.',
    {
      spec: object(
        { ...machineSpec, providerID: text('Set by the provider, once the machine is installed.', { maxLength: 512 }) },
        {
          'x-kubernetes-validations': [
            {
              rule: "!has(oldSelf.providerID) || oldSelf.providerID == '' || has(self.providerID) && self.providerID == oldSelf.providerID",
              message: 'providerID cannot change once it is set',
            },
          ],
        },
      ),
      status: object({
        ...progress,
        hardware: text("The machine's name in Ingot."),
        failureDomain: text(),
        addresses: listOf(object({ type: text(), address: text() }, { required: ['type', 'address'] })),
      }),
    },
    { ...CLUSTER, Hardware: '.status.hardware', ...READY },
  ),
  crd(
    'IngotMachineTemplate',
    'The IngotMachines of a control plane or a MachineDeployment.',
    {
      spec: templateOf(machineSpec),
      status: object({
        capacity: {
          type: 'object',
          description: 'What each machine that matches has at least, for scaling from zero.',
          additionalProperties: { 'x-kubernetes-int-or-string': true },
        },
        nodeInfo: object({ architecture: text(), operatingSystem: text() }),
      }),
    },
    { CPU: '.status.capacity.cpu', Memory: '.status.capacity.memory' },
  ),
];
