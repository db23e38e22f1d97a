import type { Context } from './context.ts';
import { type Cluster, type IngotMachineSpec, nameIn, type Reference } from './resources.ts';

type Infrastructure = { infrastructureRef?: Reference };

/** Contract v1beta1 has the reference one level higher. */
type ControlPlane = { spec?: { machineTemplate?: Infrastructure & { spec?: Infrastructure } } };

async function readControlPlane(
  { kubernetes }: Context,
  namespace: string,
  { apiGroup, kind, name }: Reference,
): Promise<ControlPlane | undefined> {
  const group = await kubernetes.find<{ preferredVersion: { groupVersion: string } }>(`/apis/${apiGroup}`);
  if (!group) return undefined;
  const root = `/apis/${group.preferredVersion.groupVersion}`;
  const { resources } = await kubernetes.request<{ resources: { kind: string; name: string }[] }>('GET', root);
  const plural = resources.find((each) => each.kind === kind && !each.name.includes('/'))?.name;
  return plural === undefined ? undefined : kubernetes.find(`${root}/namespaces/${namespace}/${plural}/${name}`);
}

/** What the control plane's next machine will ask for. Undefined if it makes no IngotMachines, as a hosted one does. */
export async function controlPlaneSpecOf(
  context: Context,
  { metadata: { namespace }, spec }: Cluster,
): Promise<IngotMachineSpec | 'unknown' | undefined> {
  if (!spec?.controlPlaneRef) return undefined;
  const controlPlane = await readControlPlane(context, namespace, spec.controlPlaneRef);
  if (!controlPlane) return 'unknown';
  const { machineTemplate } = controlPlane.spec ?? {};
  const name = nameIn((machineTemplate?.spec ?? machineTemplate)?.infrastructureRef, 'IngotMachineTemplate');
  if (!name) return undefined;
  const template = context.ingotMachineTemplates.get(namespace, name);
  return template ? (template.spec.template.spec ?? {}) : 'unknown';
}
