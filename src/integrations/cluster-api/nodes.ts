// A kubelet can take its provider id from cloud-init's meta-data. Talos's cannot, and other bootstrap data may not tell it
// to. With no cloud controller, nothing else would ever give such a Node its id.

import { scaled } from '../../platform/system/time.ts';
import { type Context, machinesOf } from './context.ts';
import { type Kind, type KubeObject, Kubernetes, pathOf } from './kubernetes/api.ts';
import { untrustedConfig } from './kubernetes/config.ts';
import { type Address, type IngotMachine, isPaused, secrets } from './resources.ts';

const RECHECK_MS = scaled(10_000);

interface Node extends KubeObject {
  spec?: { providerID?: string };
  status?: { addresses?: { type: string; address: string }[] };
}

const nodes: Kind<Node> = { apiVersion: 'v1', plural: 'nodes' };

/** An address decides, because machines may share a host name, and a Node may have any name. */
function nodeOf({ status }: IngotMachine, all: Node[]): Node | undefined {
  const own = (type: Address['type']): string[] =>
    status?.addresses?.flatMap((each) => (each.type === type ? each.address.toLowerCase() : [])) ?? [];
  const byAddress = all.filter((node) =>
    node.status?.addresses?.some(({ address }) => own('InternalIP').includes(address)),
  );
  const [node, another] =
    byAddress.length === 1 ? byAddress : all.filter(({ metadata }) => own('Hostname').includes(metadata.name));
  return another ? undefined : node;
}

/** Gives their provider ids to a cluster's Nodes that have registered without one. */
export async function reconcileNodes(context: Context, namespace: string, name: string): Promise<number | undefined> {
  const cluster = context.clusters.get(namespace, name);
  const waiting = machinesOf(context, namespace, name).flatMap(({ machine, own }) =>
    own.status?.initialization?.provisioned &&
    !machine.status?.nodeRef &&
    !machine.metadata.deletionTimestamp &&
    !isPaused(own, cluster)
      ? own
      : [],
  );
  if (waiting.length === 0) return undefined;
  const secret = await context.kubernetes.get(secrets, { namespace, name: `${name}-kubeconfig` });
  if (!secret?.data?.value) return RECHECK_MS;
  const workload = new Kubernetes(untrustedConfig(Buffer.from(secret.data.value, 'base64').toString()));
  try {
    const { items } = await workload.request<{ items: Node[] }>('GET', pathOf(nodes));
    const given = new Set(items.map(({ spec }) => spec?.providerID));
    const unnamed = items.filter(({ spec }) => !spec?.providerID);
    for (const own of waiting) {
      const providerID = own.spec?.providerID;
      const node = given.has(providerID) ? undefined : nodeOf(own, unnamed);
      if (!node) continue;
      await workload.patch(nodes, node, { spec: { providerID } });
      context.log.info({ cluster: `${namespace}/${name}` }, `gave the Node ${node.metadata.name} the id ${providerID}`);
    }
  } finally {
    workload.close();
  }
  return RECHECK_MS;
}
