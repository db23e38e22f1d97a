import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Claim, Member } from '../../../../contract/schema/claim.ts';
import type { Hardware } from '../../../../contract/schema/hardware.ts';
import type { PlacementGroup } from '../../../../contract/schema/placement-group.ts';
import { type Erasure, Erasures, QuickCheck } from '../../shared/machines/erasures.tsx';
import { atRisk, PowerCuts } from '../../shared/machines/power-cuts.tsx';
import { pathOf, request } from '../../state/api.ts';
import { useDraft } from '../../state/drafts.ts';
import { useList, useLoad } from '../../state/hooks.ts';
import { go } from '../../state/route.ts';
import { Dialog, openDialog } from '../../ui/dialog.tsx';
import { binder, Field } from '../../ui/fields.tsx';
import { count, size } from '../../ui/format.ts';
import { Await } from '../../ui/layout.tsx';
import { Notice } from '../../ui/problems.tsx';

export function NewClaimDialog(): VNode {
  const empty = { name: '', count: '1', selector: '', placementGroup: '' };
  const draft = useDraft('claim', empty, { title: 'A new claim', open: () => openDialog(<NewClaimDialog />) });
  const fields = draft.value;
  const { data: groups = [] } = useList<PlacementGroup>('/placement-groups');
  const bind = binder(draft);
  const submit = async (): Promise<string> => {
    const { name, ...spec } = Object.fromEntries(
      Object.entries(fields).map(([key, value]) => [key, value.trim() || undefined]),
    );
    const { metadata, status } = await request<Claim>('POST', '/claims', { body: { metadata: { name }, spec } });
    go(['claims', metadata.name]);
    return `${metadata.name}: ${status.message}.`;
  };
  return (
    <Dialog title="New claim" action="Claim" disabled={!fields.name} submit={submit} draft={draft}>
      <p>
        It takes available machines, all together or not at all. To install them as they are taken, apply a Claim that
        has a template.
      </p>
      <div class="fields">
        <Field label="Name" required {...bind('name')} />
        <Field label="Machines" required {...bind('count')} />
        <Field label="Selector" placeholder="role=storage,rack in (r1,r2)" {...bind('selector')} />
        <Field
          label="Placement group"
          options={[['', 'None'], ...groups.map(({ metadata }) => metadata.name)]}
          {...bind('placementGroup')}
        />
      </div>
    </Dialog>
  );
}

async function atStake(members: Member[], signal: AbortSignal): Promise<{ erased: Erasure[]; spared: string[] }> {
  const [erased, spared]: [Erasure[], string[]] = [[], []];
  for (const { hardwareId } of members) {
    const { metadata, spec, status } = await request<Hardware>('GET', pathOf('hardware', hardwareId), { signal });
    const disks = (status.inventory?.disks ?? [])
      .filter(({ removable }) => !removable)
      .map((disk) => `${disk.device} (${size(disk.size)}, serial ${disk.serial || 'unknown'})`);
    const contents = status.installed && `Installed with ${status.installed.template}`;
    if (spec.protected) spared.push(metadata.name);
    else erased.push({ hardware: metadata.name, disks: disks.length > 0 ? disks : ['every fixed disk'], contents });
  }
  return { erased, spared };
}

interface DepartureProps {
  claim: Claim;
  verb: 'remove' | 'replace' | 'delete';
  members: Member[];
}

/** A machine that leaves a claim is wiped. */
export function DepartureDialog({ claim: { metadata }, verb, members }: DepartureProps): VNode {
  const stakes = useLoad(metadata.id, (signal) => atStake(members, signal), { once: true });
  const [quick, setQuick] = useState(false);
  const hardware = members.map(({ hardwareId }) => hardwareId);
  const submit = async (): Promise<string> => {
    const path = pathOf('claims', metadata.id);
    if (verb !== 'delete') {
      const { status } = await request<Claim>('POST', `${path}/${verb}`, { body: { hardware, confirm: true, quick } });
      return `${metadata.name}: ${status.message}.`;
    }
    const { status } = await request<Claim>('GET', path);
    if (status.members.some(({ hardwareId }) => !hardware.includes(hardwareId)))
      throw new Error('The claim has taken other machines since this opened. Close it and look again');
    await request('DELETE', path, { query: { confirm: members.length > 0, quick } });
    go(['claims']);
    return `Deleted ${metadata.name}.`;
  };
  const names = members.map((member) => member.hardware).join(', ');
  const titles = { remove: `Remove ${names} from`, replace: `Replace ${names} in`, delete: 'Delete' };
  const erased = stakes.data?.erased.length;
  return (
    <Dialog
      title={`${titles[verb]} ${metadata.name}?`}
      action={erased ? `${quick ? 'Quick-wipe' : 'Erase'} ${count(erased, 'machine')}` : 'Go ahead'}
      danger
      disabled={!stakes.data}
      submit={submit}
    >
      <p>
        {members.length > 0
          ? 'A machine that leaves a claim is wiped, and goes back to the pool.'
          : 'It has no members.'}
      </p>
      <Await loaded={stakes}>
        {({ erased, spared }) => (
          <>
            {erased.length > 0 && <QuickCheck quick={quick} set={setQuick} />}
            <Erasures of={erased} fate={quick ? 'quick' : 'full'} />
            <PowerCuts of={atRisk(erased.map((each) => each.hardware))} />
            {spared.length > 0 && <Notice tone="notice">Protected, and so not wiped: {spared.join(', ')}.</Notice>}
          </>
        )}
      </Await>
    </Dialog>
  );
}
