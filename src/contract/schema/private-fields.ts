import { mapValues } from './collections.ts';
import type { HardwareSpec, HardwareStatus } from './hardware.ts';
import { MASK } from './record.ts';
import { secretReference } from './secret.ts';
import type { ParameterValues, StoredTemplateSpec } from './template.ts';
import { isMapping, type Path } from './validate.ts';
import type { WorkflowStatus } from './workflow.ts';

// User-data, parameters and template text are for roles that may install. A field is private because of its place
// in the record, never because of its name or value: any of them can hold a join token.

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value, key) => (isMapping(value) ? Reflect.get(value, key) : undefined), root);
}

/** A copy of `root` with `value` at `path`, which must lead through mappings. */
export function withValueAt<T>(root: T, [key, ...rest]: Path, value: unknown): T {
  if (key === undefined) return value as T;
  return { ...root, [key]: withValueAt(Reflect.get(Object(root), key), rest, value) };
}

/** Whether a value can hold anything to hide. Flags, empty values and references to Secrets cannot. */
export function canHoldSecret(value: unknown): boolean {
  if (value === undefined || value === null || typeof value === 'boolean') return false;
  if (typeof value !== 'object') return value !== '';
  return Object.keys(value).length > 0 && !secretReference.safeParse(value).success;
}

const parameters = (spec: unknown): Path[] =>
  Object.keys(Object(valueAt(spec, ['params']))).map((name) => ['params', name]);

const ENCRYPTED: Record<string, (spec: unknown) => Path[]> = {
  Hardware: () => [
    ['tinkerbell', 'spec', 'userData'],
    ['tinkerbell', 'spec', 'vendorData'],
    ['tinkerbell', 'spec', 'metadata', 'instance', 'userdata'],
    ['tinkerbell', 'spec', 'metadata', 'instance', 'crypted_root_password'],
    // kubectl keeps a copy of the whole record in an annotation.
    ['tinkerbell', 'metadata', 'annotations'],
  ],
  Template: (spec) => [
    ['source'],
    ['cloudInit'],
    ['ignition'],
    ['talos'],
    ...Object.keys(Object(valueAt(spec, ['parameters']))).map((name) => ['parameters', name, 'default']),
  ],
  Workflow: parameters,
  Claim: parameters,
  Rollout: parameters,
};

export const hasEncryptedFields = (kind: string): boolean => Object.hasOwn(ENCRYPTED, kind);

/** The fields of this spec that are stored encrypted, with the mask in their place. */
export function encryptedFields(kind: string, spec: unknown): Path[] {
  return (ENCRYPTED[kind]?.(spec) ?? []).filter((path) => canHoldSecret(valueAt(spec, path)));
}

/** Masks the parts of URLs that carry credentials: a login, a query, and a webhook's path. */
export function maskUrls(text: string): string {
  if (!text.includes('://')) return text;
  return text
    .replace(/(:\/\/)[^\s/?#]*@/g, `$1${MASK}:${MASK}@`)
    .replace(/(webhook\+https?:\/\/[^\s/?#]+)[/?#]\S+/gi, `$1/${MASK}`)
    .replace(/\S+/g, (word) => {
      const query = word.includes('://') ? word.indexOf('?', word.indexOf('://')) : -1;
      return query < 0 ? word : `${word.slice(0, query)}?${MASK}`;
    });
}

/** Masks what may quote parameters or user-data: a download's path, and a program's or a first boot's errors. */
export function maskQuotes(message: string): string {
  return message
    .replace(/(\shttps?:\/\/[^\s/]+\/)\S*[^\s:.,]/g, `$1${MASK}`)
    .replace(/(exited with code \d+: |(?:cloud-init|the system|[Tt]he installer) reported: ).*/s, `$1${MASK}`);
}

/** A message as a viewer sees it. */
export const maskMessage = (text: string): string => maskQuotes(maskUrls(text));

function hardwareForViewer(spec: HardwareSpec): HardwareSpec {
  const { tinkerbell, netboot } = spec;
  return {
    ...spec,
    tinkerbell: tinkerbell && mapValues(tinkerbell, () => MASK),
    // These masks are valid values, so that the record can be applied again.
    netboot: netboot && {
      ...netboot,
      script: netboot.script && `#!ipxe\n${MASK}`,
      kernelArgs: netboot.kernelArgs?.map((argument) => argument.replace(/=.*/, `=${MASK}`)),
    },
  };
}

/** A spec as a viewer gets it, except for its URLs. */
export function specForViewer(kind: string, spec: unknown): unknown {
  if (kind === 'Hardware') return hardwareForViewer(spec as HardwareSpec);
  if (kind === 'Template') {
    const { format, description } = spec as StoredTemplateSpec;
    return { format, description };
  }
  const { params } = spec as { params?: ParameterValues };
  return params ? { ...Object(spec), params: mapValues(params, () => MASK) } : spec;
}

/** An action may pass a token to the next one in its outputs. */
function withoutOutputs(status: WorkflowStatus): WorkflowStatus {
  const actions = status.actions.map((action) => ({
    ...action,
    outputs: action.outputs && mapValues(action.outputs, () => MASK),
  }));
  return { ...status, actions };
}

/** The values that a release will restore may be an iPXE script or kernel arguments. */
function withoutEarlierValues(status: HardwareStatus): HardwareStatus {
  const { ownerChanges } = status;
  const fields = ownerChanges?.fields?.map(({ field }) => ({ field }));
  return fields ? { ...status, ownerChanges: { ...ownerChanges, fields } } : status;
}

export function statusForViewer(kind: string, status: unknown): unknown {
  if (kind === 'Hardware') return withoutEarlierValues(status as HardwareStatus);
  return kind === 'Workflow' ? withoutOutputs(status as WorkflowStatus) : status;
}

/** The fields whose values a diff hides. A diff may end up in a CI log, so it says only that user-data changes. */
export function hiddenFields(kind: string, spec: unknown): Path[] {
  if (kind === 'Hardware') return encryptedFields(kind, spec);
  return [
    ...['cloudInit', 'params'].map((key) => [key, 'userData']),
    ...['ignition', 'talos', 'params'].map((key) => [key, 'config']),
  ];
}

/**
 * Every workflow has report tokens, which can only report a first boot. They stay unencrypted, so that a replica
 * without the key can run workflows that have no secret. `is_sealed` in SQL has the same rule.
 */
export const UNENCRYPTED_SECRETS = ['reportTokens'];

/** The parts of a Hardware spec that a machine boots with as they are, and so must hold no mask. */
export const BOOT_FIELDS: Path[] = [['tinkerbell'], ['netboot'], ['bmc', 'address']];

/** The fields of the spec that would carry an owner's name, code or keys to the next one. */
export const OWNERS_FIELDS = [
  'hostname',
  'netboot.script',
  'netboot.scriptUrl',
  'netboot.agentScriptUrl',
  'netboot.kernelArgs',
  'netboot.bootFiles',
  'netboot.bootFilesStartAgent',
  'tinkerbell.spec.metadata.instance.ssh_keys',
];

const ANNOTATIONS = ['tinkerbell', 'metadata', 'annotations'];

const KUBECTL_COPY = [...ANNOTATIONS, 'kubectl.kubernetes.io/last-applied-configuration'];

/** Every field that is stored encrypted is the owner's, except the annotations other than kubectl's copy of the record. */
export function userDataOf(spec: HardwareSpec): Path[] {
  const fields = encryptedFields('Hardware', spec).filter((path) => path.join() !== ANNOTATIONS.join());
  return valueAt(spec, KUBECTL_COPY) === undefined ? fields : [...fields, KUBECTL_COPY];
}
