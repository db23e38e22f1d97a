import { X509Certificate } from 'node:crypto';
import { z } from 'zod';
import { IngotError } from '../../../../contract/schema/errors.ts';
import { valueAt } from '../../../../contract/schema/private-fields.ts';
import { isMapping, validate } from '../../../../contract/schema/validate.ts';
import { readYaml, type YamlDocument } from '../../../../contract/schema/yaml.ts';
import type { Fault } from '../config.ts';

const GENERATE = 'Give controlplane.yaml or worker.yaml from "talosctl gen config", as config=@FILE';

/** The documents with which Talos 1.12 and later set up a link. */
const LINK_KINDS = ['LinkConfig', 'BondConfig', 'BridgeConfig', 'VLANConfig', 'DHCPv4Config', 'DHCPv6Config'];

function certificateOf(base64: string): X509Certificate | undefined {
  try {
    return new X509Certificate(Buffer.from(base64, 'base64'));
  } catch {
    return undefined;
  }
}

const authority = z.object({
  crt: z.string().refine(certificateOf, 'must be a PEM certificate in base64'),
  key: z.string().nullish(),
});

const anyOf = (names: string): Record<string, z.ZodType> =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name, z.unknown().optional()]));

// Talos refuses a config with an unknown field. It puts new settings in documents of their own, so these lists are final.
const machine = z
  .strictObject({
    ...anyOf(`token certSANs controlPlane kubelet pods disks install files env time sysctls sysfs registries features
      systemDiskEncryption udev logging kernel seccompProfiles nodeLabels nodeAnnotations nodeTaints
      baseRuntimeSpecOverrides`),
    type: z
      .string()
      .regex(/^(controlplane|worker|init|join)$/, { error: 'must be controlplane or worker', abort: true }),
    ca: authority.nullish(),
    acceptedCAs: z.array(authority).nullish(),
    network: z
      .strictObject({
        ...anyOf('hostname nameservers searchDomains disableSearchDomain extraHostEntries kubespan'),
        interfaces: z.array(z.object({})).nullish(),
      })
      .nullish(),
  })
  .superRefine(({ type, ca, acceptedCAs }, context) => {
    const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
    const isWorker = /worker|join/.test(type);
    if (!ca && !acceptedCAs?.length) refuse(['ca'], 'is required');
    else if (isWorker && ca?.key) refuse(['ca', 'key'], 'must be empty on a worker');
    else if (!isWorker && !ca?.key) refuse(['ca', 'key'], 'is required on a control plane');
  });

const cluster = z.strictObject({
  ...anyOf(`id secret clusterName network token aescbcEncryptionSecret secretboxEncryptionSecret ca acceptedCAs
    aggregatorCA serviceAccount apiServer controllerManager proxy scheduler discovery etcd coreDNS
    externalCloudProvider extraManifests extraManifestHeaders inlineManifests adminKubeconfig
    allowSchedulingOnMasters allowSchedulingOnControlPlanes`),
  controlPlane: z
    .object({ endpoint: z.url({ protocol: /^https?$/, error: 'must be a URL such as https://HOST:6443' }) })
    .nullish(),
});

const mainSchema = z.strictObject({
  ...anyOf('version debug persist'),
  machine,
  cluster: cluster.nullish(),
});

const otherSchema = z.object({ apiVersion: z.string(), kind: z.string() });

export interface TalosConfig {
  /** The document that has `machine`. */
  main: YamlDocument;
  /** The authorities that may have signed the certificate of its API. */
  authorities: X509Certificate[];
  setsNetwork: boolean;
}

const fieldOf = ({ value }: YamlDocument, ...path: string[]): unknown => valueAt(value, path);

function readDocuments(text: string, faults: Fault[]): YamlDocument[] {
  try {
    return readYaml(text);
  } catch (error) {
    if (!(error instanceof IngotError)) throw error;
    // The parser's reason may quote the text.
    for (const { line, hint } of error.problems)
      faults.push({ message: `is not valid YAML${line ? ` at line ${line}` : ''}`, hint });
    return [];
  }
}

function checkDocument<T>(schema: z.ZodType<T>, { value, lines }: YamlDocument, faults: Fault[]): T | undefined {
  const { value: parsed, problems = [] } = validate(schema, value);
  for (const { field = '', message, hint } of problems) {
    const place = `line ${lines[field] ?? lines[field.replace(/\.?[^.]*$/, '')] ?? lines['']}`;
    // An unknown field may be a piece of a key that has slipped.
    const subject =
      message === 'unknown field' ? 'Talos does not know this field' : `${field || 'a document'} ${message}`;
    faults.push({ message: `${place}: ${subject}`, hint });
  }
  return parsed;
}

/** Talos encrypts only a STATE partition that is empty, and does not boot if it finds a filesystem there instead. */
function stateEncryption(document: YamlDocument): Fault[] {
  const isVolume = fieldOf(document, 'kind') === 'VolumeConfig' && fieldOf(document, 'name') === 'STATE';
  const path = isVolume ? ['encryption'] : ['machine', 'systemDiskEncryption', 'state'];
  if (!fieldOf(document, ...path)) return [];
  const message = `line ${document.lines[path.join('.')]}: Talos cannot encrypt its STATE partition, because Ingot puts the config there`;
  return [{ message, hint: 'Encrypt only EPHEMERAL, or write the image alone and run "talosctl apply-config"' }];
}

/** Undefined if it has a fault. */
export function readTalosConfig(text: string, faults: Fault[]): TalosConfig | undefined {
  const documents = readDocuments(text, faults);
  if (faults.length > 0) return undefined;
  const main = documents.find(({ value }) => isMapping(value) && 'machine' in value && !('kind' in value));
  if (!main) {
    const isClients = documents.some((document) => fieldOf(document, 'contexts'));
    const message = isClients ? "is talosctl's own config" : 'has no document with the field machine';
    return void faults.push({ message, hint: GENERATE });
  }
  const config = checkDocument(mainSchema, main, faults);
  const seen = new Set<string>();
  for (const document of documents) {
    faults.push(...stateEncryption(document));
    if (document === main || !checkDocument(otherSchema, document, faults)) continue;
    const id = JSON.stringify([fieldOf(document, 'kind'), fieldOf(document, 'name')]);
    if (seen.has(id))
      faults.push({ message: `line ${document.lines['']}: an earlier document has this kind and name` });
    seen.add(id);
  }
  const kinds = documents.map((document) => fieldOf(document, 'kind'));
  if (config && !config.cluster?.controlPlane && !kinds.includes('KubeClusterConfig'))
    faults.push({ message: `line ${main.lines.cluster ?? main.lines['']}: cluster.controlPlane is required` });
  if (!config || faults.length > 0) return undefined;

  const { ca, acceptedCAs, network } = config.machine;
  return {
    main,
    authorities: [ca, ...(acceptedCAs ?? [])].flatMap((each) => (each && certificateOf(each.crt)) ?? []),
    setsNetwork: Boolean(network?.interfaces?.length) || LINK_KINDS.some((kind) => kinds.includes(kind)),
  };
}
