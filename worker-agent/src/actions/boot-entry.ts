import { bootEntry } from '../../../src/contract/protocol/actions/boot-entry.ts';
import { loaderOn, makeBootable, type SystemLoader } from '../disk/boot/entries.ts';
import { bootedByUefi } from '../disk/boot/uefi.ts';
import { canSetVariables } from '../disk/boot/variables.ts';
import { findDisk } from '../disk/selection.ts';
import type { Host } from '../host.ts';
import { implement } from './action.ts';

async function whyNoEntries({ inBootImage }: Host): Promise<string | undefined> {
  if (!inBootImage) return 'the agent is a plain process';
  if (!bootedByUefi()) return 'the firmware is a BIOS';
  return (await canSetVariables()) ? undefined : 'the firmware does not let a running system change its entries';
}

export const bootEntryAction = implement(bootEntry, async (input, context) => {
  const obstacle = await whyNoEntries(context.host);
  if (obstacle) return void context.log(`no boot entry is set: ${obstacle}`);
  const wanted: SystemLoader[] = [];
  for (const selector of input.disks ?? [undefined]) {
    const disk = await findDisk(selector, context);
    const entry = await loaderOn(disk, input.loader, context.signal);
    if (!entry && input.loader) throw new Error(`${disk.device} has no EFI system partition with ${input.loader}`);
    if (entry?.refusal) throw new Error(entry.refusal);
    context.log(entry ? `${disk.device} boots ${entry.loader}` : `${disk.device} has no EFI loader and gets no entry`);
    if (entry) wanted.push(entry);
  }
  if (wanted.length === 0) return undefined;
  context.willWrite();
  await makeBootable(wanted, context);
});
