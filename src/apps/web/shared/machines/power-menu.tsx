import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { PowerOptions, PowerResults } from '../../../../contract/schema/bmc.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { request } from '../../state/api.ts';
import { useRequestKey } from '../../state/hooks.ts';
import { Dialog, openDialog } from '../../ui/dialog.tsx';
import { Menu } from '../../ui/menu.tsx';
import { allows } from './conditions.ts';
import { LiveResults } from './power-results.tsx';
import { describeMachines, LeftOut } from './selection.tsx';

type Operation = PowerOptions['operation'];

const OPERATIONS: Record<Operation, { title: string; meaning: string; interrupts?: boolean }> = {
  on: { title: 'Power on', meaning: 'A machine that is on stays as it is.' },
  'soft-off': { title: 'Shut down', meaning: 'The operating system is asked to stop.', interrupts: true },
  off: { title: 'Power off', meaning: 'The power is cut at once, and unsaved work is lost.', interrupts: true },
  cycle: { title: 'Power cycle', meaning: 'The power is cut at once, and then turned on.', interrupts: true },
  auto: { title: 'Leave to Ingot', meaning: 'Nothing is sent now. In the pool, a machine is off unless it has work.' },
};

function appliesTo(machine: MachineSummary, operation: Operation): boolean {
  const intent = OPERATIONS[operation].interrupts ? 'control-power' : 'power-on';
  return Boolean(machine.bmc) && (operation === 'auto' || allows(machine, intent));
}

function PowerDialog({ operation, selected }: { operation: Operation; selected: MachineSummary[] }): VNode {
  const { title, meaning, interrupts } = OPERATIONS[operation];
  const machines = selected.filter((machine) => appliesTo(machine, operation));
  // A retry after a lost response must not cycle the machines a second time.
  const key = useRequestKey();
  const [results, setResults] = useState<PowerResults>();
  const submit = async (): Promise<undefined> => {
    const body = { operation, hardware: machines.map(({ id }) => id), confirm: true };
    setResults(await request('POST', '/hardware/power', { body, headers: { 'idempotency-key': key } }));
  };
  return (
    <Dialog
      title={`${title}: ${describeMachines(machines)}`}
      danger={interrupts}
      {...(!results && { action: title, submit })}
    >
      {results ? (
        <LiveResults first={results} />
      ) : (
        <>
          <p>{meaning}</p>
          {machines.length > 1 && <p>{machines.map(({ name }) => name).join(', ')}</p>}
        </>
      )}
      <LeftOut
        machines={selected.filter((machine) => !appliesTo(machine, operation))}
        why="because they are protected, are held since a restore or have no BMC"
      />
    </Dialog>
  );
}

export function PowerMenu({ machines }: { machines: MachineSummary[] }): VNode {
  const items = (Object.keys(OPERATIONS) as Operation[])
    .filter((operation) => machines.some((machine) => appliesTo(machine, operation)))
    .map((operation) => ({
      title: OPERATIONS[operation].title,
      choose: () => openDialog(<PowerDialog operation={operation} selected={machines} />),
    }));
  return <Menu title="Power" items={items} />;
}
