import type { VNode } from 'preact';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { pathOf, request, requestEach } from '../../state/api.ts';
import { fleet } from '../../state/live.ts';
import { may } from '../../state/session.ts';
import { useStore } from '../../state/store.ts';
import { Dialog, openDialog } from '../../ui/dialog.tsx';
import { countText, shortList } from '../../ui/format.ts';
import { Notice } from '../../ui/problems.tsx';
import { needsPowerConfirmation } from './conditions.ts';

// A person must confirm before Ingot cuts the power of a machine that may be running its own system.

/**
 * Those of the named machines that may be running a system. A dialog must name them before it confirms a power cut.
 * If the server finds any other machine powered on, it asks for confirmation itself.
 */
export function possiblyRunning(names: string[]): string[] {
  const wanted = new Set(names);
  return (fleet.value ?? [])
    .filter((machine) => wanted.has(machine.name) && needsPowerConfirmation(machine))
    .map(({ name }) => name);
}

export function PowerCuts({ of }: { of: string[] }): VNode | null {
  if (of.length === 0) return null;
  return (
    <Notice tone="bad">If they are on, these machines have their power cut with no shutdown: {of.join(', ')}.</Notice>
  );
}

export async function confirmWorkflows(names: string[]): Promise<void> {
  await requestEach(names, (name) => request('POST', pathOf('workflows', name, 'confirm')));
}

/** Each of `machines` has a workflow that waits for confirmation. */
export function openConfirmDialog(machines: MachineSummary[]): void {
  const workflows = new Set(machines.map(({ work }) => work?.name ?? ''));
  // A confirmation covers all the machines of a workflow, and not only the selected ones.
  const names = (fleet.value ?? []).filter(({ work }) => work && workflows.has(work.name)).map(({ name }) => name);
  const submit = async (): Promise<string> => {
    await confirmWorkflows([...workflows]);
    return `Confirmed ${countText(workflows.size, 'workflow')}.`;
  };
  openDialog(
    <Dialog title="Cut the power and continue?" action="Cut the power" danger submit={submit}>
      <PowerCuts of={names} />
      <p>These workflows then run, and may overwrite disks: {shortList([...workflows])}.</p>
    </Dialog>,
  );
}

/** `children` is the button that confirms. */
export function ConfirmationNotice({ machines, children }: { machines: string[]; children: VNode }): VNode | null {
  if (machines.length === 0) return null;
  return (
    <Notice tone="notice">
      <div class="buttons">
        <span>Waiting for confirmation to cut the power of {shortList(machines)}, which may be running a system.</span>
        {may('POST /workflows/{name}/confirm') ? children : 'Confirming needs the operator role.'}
      </div>
    </Notice>
  );
}

/** Shows a notice and a Confirm button while this workflow waits for confirmation. */
export function WorkflowConfirmation({ workflow }: { workflow: string }): VNode {
  const machines = (useStore(fleet) ?? []).filter(({ work }) => work?.awaitsConfirmation && work.name === workflow);
  return (
    <ConfirmationNotice machines={machines.map(({ name }) => name)}>
      <button type="button" onClick={() => openConfirmDialog(machines)}>
        Confirm
      </button>
    </ConfirmationNotice>
  );
}
