import type { Context } from './context.ts';
import { KubernetesError } from './kubernetes/api.ts';
import { type Cluster, type IngotMachineSpec, nameIn, type Reference } from './resources.ts';
import { NotReady } from './subject.ts';

type Infrastructure = { infrastructureRef?: Reference };

interface ControlPlane {
  spec?: {
    /** Contract v1beta1 has the reference one level higher. */
    machineTemplate?: Infrastructure & { spec?: Infrastructure };
    /** Talos's. */
    infrastructureTemplate?: Reference;
  };
}

/** Providers share a group, and each has versions of its own in it. */
async function pathOfControlPlane(
  { kubernetes }: Context,
  namespace: string,
  { apiGroup, kind, name }: Reference,
): Promise<string | undefined> {
  const group = await kubernetes.find<{ versions: { groupVersion: string }[] }>(`/apis/${apiGroup}`);
  for (const { groupVersion } of group?.versions ?? []) {
    const root = `/apis/${groupVersion}`;
    const { resources } = await kubernetes.request<{ resources: { kind: string; name: string }[] }>('GET', root);
    const plural = resources.find((each) => each.kind === kind && !each.name.includes('/'))?.name;
    if (plural) return `${root}/namespaces/${namespace}/${plural}/${name}`;
  }
  return undefined;
}

/** A control plane's next machine. Empty if it makes no IngotMachines, as a hosted one does. */
export interface Next {
  spec?: IngotMachineSpec;
  /** Why the spec cannot be known. */
  unknown?: Error;
}

const absent = (what: string): Next => ({ unknown: new NotReady('WaitingForControlPlane', `there is no ${what} yet`) });

export async function nextOfControlPlane(context: Context, { metadata: { namespace }, spec }: Cluster): Promise<Next> {
  if (!spec?.controlPlaneRef) return {};
  const path = await pathOfControlPlane(context, namespace, spec.controlPlaneRef);
  let controlPlane: ControlPlane | undefined;
  try {
    controlPlane = path === undefined ? undefined : await context.kubernetes.find(path);
  } catch (error) {
    if (error instanceof KubernetesError && error.status === 403) return { unknown: error };
    throw error;
  }
  if (!controlPlane) return absent(`${spec.controlPlaneRef.kind} ${spec.controlPlaneRef.name}`);
  const { machineTemplate, infrastructureTemplate } = controlPlane.spec ?? {};
  const reference = (machineTemplate?.spec ?? machineTemplate)?.infrastructureRef ?? infrastructureTemplate;
  const name = nameIn(reference, 'IngotMachineTemplate');
  if (!name) return {};
  const template = context.ingotMachineTemplates.get(namespace, name);
  return template ? { spec: template.spec.template.spec ?? {} } : absent(`IngotMachineTemplate ${name}`);
}
