import { isUtf8 } from 'node:buffer';
import type { ClaimSpec } from '../../contract/schema/claim.ts';
import type { TemplateSpec } from '../../contract/schema/template.ts';
import type { Context } from './context.ts';
import { type IngotMachineSpec, type Machine, secrets } from './resources.ts';
import { NotReady } from './subject.ts';

/** By the Secret's `format`. */
const STOCK_TEMPLATES = new Map([
  ['cloud-config', 'linux-user-data'],
  ['ignition', 'ignition'],
  ['talos', 'talos'],
]);

export interface Bootstrap {
  data: string;
  /** Undefined if nothing says. */
  format?: string;
}

export async function readBootstrap({ kubernetes }: Context, { metadata, spec }: Machine): Promise<Bootstrap> {
  const { dataSecretName: name = '', configRef } = spec.bootstrap;
  const { value, format } = (await kubernetes.get(secrets, { namespace: metadata.namespace, name }))?.data ?? {};
  if (!value) throw new NotReady('WaitingForBootstrapData', `there is no Secret ${name} with the key "value"`);
  const bytes = Buffer.from(value, 'base64');
  if (!isUtf8(bytes))
    throw new NotReady(
      'Refused',
      `the Secret ${name} holds no text. Have its bootstrap provider leave it uncompressed`,
    );
  // Talos's bootstrap provider writes no format.
  const implied = configRef?.kind === 'TalosConfig' ? 'talos' : undefined;
  return { data: bytes.toString(), format: format ? Buffer.from(format, 'base64').toString() : implied };
}

function imageFor(image: unknown, { spec: { version } }: Machine): unknown {
  if (typeof image !== 'string' || !image.includes('{version}')) return image;
  if (!version) throw new NotReady('Refused', 'spec.params.image has {version}, and its Machine has no spec.version');
  return image.replaceAll('{version}', () => version);
}

/** The template and the parameters that install a Machine with its bootstrap data. */
export async function workOf(
  context: Context,
  { template: given, templateRevision, params = {} }: IngotMachineSpec,
  machine: Machine,
): Promise<Pick<ClaimSpec, 'template' | 'templateRevision' | 'params'>> {
  const { data, format } = await readBootstrap(context, machine);
  const stock = STOCK_TEMPLATES.get(format ?? 'cloud-config');
  const template = given ?? stock;
  if (!template) throw new NotReady('Refused', `no stock template installs the format "${format}". Give spec.template`);

  const { spec } = await context.ingot.template(template);
  const { ignition, talos, cloudInit, parameters } = spec as Partial<TemplateSpec>;
  const installs = (ignition && 'ignition') || (talos && 'talos') || (cloudInit && 'cloud-config');
  if (format && stock && installs && installs !== format) {
    const message = `the bootstrap data is ${format}, and the template ${template} installs ${installs}`;
    throw new NotReady('Refused', `${message}. Leave spec.template out, or name ${stock}`);
  }
  const declared = Object.keys(parameters ?? {});
  const parameter = declared.includes('config') && !declared.includes('userData') ? 'config' : 'userData';
  return {
    template,
    templateRevision,
    params: { ...params, image: imageFor(params.image, machine), [parameter]: data },
  };
}
