// A claim's state, in the words of an IngotMachine's Ready condition.

import type { Claim, Member } from '../../contract/schema/claim.ts';
import { maskMessage, maskUrls } from '../../contract/schema/private-fields.ts';
import type { Bootstrap } from './bootstrap.ts';
import { isControlPlane, type Machine } from './resources.ts';
import { NotReady } from './subject.ts';

/** Many who may read a condition may not read the bootstrap data, and a failed first boot can quote that. */
async function withoutQuotes(message: string, bootstrap: () => Promise<Bootstrap>): Promise<string> {
  const [whole, masked] = [maskUrls(message), maskMessage(message)];
  if (whole === masked) return whole;
  const { data } = (await bootstrap().catch(() => undefined)) ?? {};
  const quoted = whole.match(/[\w+/]{6,}/g)?.filter((word) => !masked.includes(word));
  return data === undefined || quoted?.some((word) => data.includes(word)) ? masked : whole;
}

const ifPaused = ({ metadata, spec }: Claim): string =>
  spec.paused ? `. To go on, run: ingot claim resume ${metadata.name}` : '';

export function withoutMachine(claim: Claim | undefined, providerId: string | undefined, machine: Machine): NotReady {
  if (!claim || providerId || claim.status.spent || claim.status.expiredAt) {
    const why = claim?.status.expiredAt ? claim.status.message : 'it was released or deleted in Ingot';
    return new NotReady('MachineLost', `${providerId ?? 'its machine'} has left its claim: ${why}. Delete the Machine`);
  }
  const { failureDomain } = machine.spec;
  const ifPinned =
    failureDomain && isControlPlane(machine)
      ? `. If the failure domain ${failureDomain} will have no free machine, delete the Machine`
      : '';
  return new NotReady('WaitingForMachine', claim.status.message + (ifPaused(claim) || ifPinned));
}

export async function notInstalled(
  claim: Claim,
  { hardware, message, workflowId }: Member,
  bootstrap: () => Promise<Bootstrap>,
): Promise<NotReady> {
  const why = await withoutQuotes(message ?? claim.status.message, bootstrap);
  const said = why.includes(hardware) ? why : `${hardware}: ${why}`;
  if (claim.status.state !== 'failed') return new NotReady('Installing', said + ifPaused(claim));
  const read = workflowId ? `Read "ingot workflow logs ${workflowId}". Then` : 'Mend that, and';
  return new NotReady('InstallFailed', `${said}. ${read} run: ingot claim retry ${claim.metadata.name}`);
}
