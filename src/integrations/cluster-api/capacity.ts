import { isDeepStrictEqual } from 'node:util';
import { asStored } from '../../contract/schema/collections.ts';
import { scaled } from '../../platform/system/time.ts';
import type { Context } from './context.ts';
import { selectorOf } from './placement.ts';
import { ingotMachineTemplates, isPaused, ownerName } from './resources.ts';

const RECHECK_MS = scaled(120_000);
const GO_ARCHITECTURES = { x86_64: 'amd64', aarch64: 'arm64' };

/** Tells the autoscaler the least that a machine from this template has, so that it can scale from zero. */
export async function reconcileCapacity(
  context: Context,
  namespace: string,
  name: string,
): Promise<number | undefined> {
  const template = context.ingotMachineTemplates.get(namespace, name);
  if (!template) return undefined;
  if (isPaused(template, context.clusters.get(namespace, ownerName(template, 'Cluster')))) return RECHECK_MS;
  const { least, architectures } = await context.ingot.survey({
    selector: selectorOf(template.spec.template.spec ?? {}),
  });
  // While others hold every such machine, the last figures are still the best.
  if (!least) return RECHECK_MS;
  const [only, another] = architectures;
  const architecture = only && !another ? GO_ARCHITECTURES[only] : undefined;
  const status = {
    capacity: {
      ...template.status?.capacity,
      cpu: String(least.cpuThreads),
      memory: `${Math.floor(least.memory / 2 ** 20)}Mi`,
    },
    nodeInfo: { architecture, operatingSystem: 'linux' },
  };
  if (!isDeepStrictEqual(asStored(status), template.status)) {
    const nodeInfo = { ...status.nodeInfo, architecture: architecture ?? null };
    await context.kubernetes.patch(ingotMachineTemplates, template, { status: { ...status, nodeInfo } }, '/status');
  }
  return RECHECK_MS;
}
