import type { VNode } from 'preact';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { pathOf, request } from '../../state/api.ts';
import { fleet } from '../../state/live.ts';
import { may } from '../../state/session.ts';
import { useStore } from '../../state/store.ts';
import { Dialog, openDialog } from '../../ui/dialog.tsx';
import { count, some } from '../../ui/format.ts';
import { Notice } from '../../ui/problems.tsx';
import { fewAtOnce } from '../workflows/render.ts';

// Nothing cuts the power of a machine that may be running a system of its own until a person has confirmed that.

/** Those of these machines that a dialog must name before it confirms. The server asks about any other that it finds on. */
export function atRisk(names: string[]): string[] {
  const wanted = new Set(names);
  return (fleet.value ?? [])
    .filter(({ name, bmc, connected }) => wanted.has(name) && bmc && !connected)
    .filter(({ phase, wipeCaveat }) => phase !== 'available' || wipeCaveat)
    .map(({ name }) => name);
}

export function PowerCuts({ of }: { of: string[] }): VNode | null {
  if (of.length === 0) return null;
  return <Notice tone="bad">Any of these that is on has its power cut, with no shutdown: {of.join(', ')}.</Notice>;
}

export async function confirmWorkflows(names: string[]): Promise<void> {
  await fewAtOnce(names, (name) => request('POST', pathOf('workflows', name, 'confirm')));
}

/** `machines` have work that waits for confirmation. */
export function askToConfirm(machines: MachineSummary[]): void {
  const workflows = new Set(machines.map(({ work }) => work?.name ?? ''));
  // A confirmation covers all the machines of a workflow, and not only the selected ones.
  const names = (fleet.value ?? []).filter(({ work }) => work && workflows.has(work.name)).map(({ name }) => name);
  const submit = async (): Promise<string> => {
    await confirmWorkflows([...workflows]);
    return `Confirmed ${count(workflows.size, 'workflow')}.`;
  };
  openDialog(
    <Dialog title="Cut the power and go on?" action="Cut the power" danger submit={submit}>
      <PowerCuts of={names} />
      <p>Then this runs, and it may overwrite disks: {some([...workflows])}.</p>
    </Dialog>,
  );
}

/** `children` is the button that confirms. */
export function ConfirmationNotice({ machines, children }: { machines: string[]; children: VNode }): VNode | null {
  if (machines.length === 0) return null;
  return (
    <Notice tone="notice">
      <div class="buttons">
        <span>Waiting for confirmation to cut the power of {some(machines)}, which may be running a system.</span>
        {may('POST /workflows/{name}/confirm') ? children : 'Confirming takes the operator role.'}
      </div>
    </Notice>
  );
}

/** Says so if this workflow waits for confirmation, and offers it. */
export function AwaitingConfirmation({ workflow }: { workflow: string }): VNode {
  const machines = (useStore(fleet) ?? []).filter(({ work }) => work?.awaitsConfirmation && work.name === workflow);
  return (
    <ConfirmationNotice machines={machines.map(({ name }) => name)}>
      <button type="button" onClick={() => askToConfirm(machines)}>
        Confirm
      </button>
    </ConfirmationNotice>
  );
}
