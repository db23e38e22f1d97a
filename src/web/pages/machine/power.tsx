import type { VNode } from 'preact';
import type { BmcCheck, PowerOptions, PowerRequestView } from '../../../schema/bmc.ts';
import type { Hardware } from '../../../schema/hardware.ts';
import type { MachineSummary } from '../../../schema/overview.ts';
import type { Page } from '../../../schema/record.ts';
import { pathOf, randomId, request } from '../../state/api.ts';
import { useGet, useTask } from '../../state/query.ts';
import { may } from '../../state/session.ts';
import { announce, Dialog, openDialog } from '../../ui/dialog.tsx';
import { capital, some, title } from '../../ui/format.ts';
import { Icon } from '../../ui/icon.tsx';
import { Card, Facts } from '../../ui/layout.tsx';
import { Menu } from '../../ui/menu.tsx';
import { Failure, Notice, problemsOf } from '../../ui/problems.tsx';
import { Badge, Time, toneOf } from '../../ui/status.tsx';
import { LeftOut, subjectOf } from './verb-dialog.tsx';

type Operation = PowerOptions['operation'];

const OPERATIONS: Record<Operation, { title: string; meaning: string; interrupts?: boolean }> = {
  on: { title: 'Power on', meaning: 'A machine that is on stays as it is.' },
  'soft-off': { title: 'Shut down', meaning: 'Its operating system is asked to stop.', interrupts: true },
  off: { title: 'Power off', meaning: 'The power is cut at once, and unsaved work is lost.', interrupts: true },
  cycle: { title: 'Power cycle', meaning: 'The power is cut at once, and then turned on.', interrupts: true },
  auto: { title: 'Leave to Ingot', meaning: 'Nothing is sent now. In the pool, a machine is off unless it has work.' },
};

const suits = (machine: MachineSummary, operation: Operation): boolean =>
  Boolean(machine.bmc) && !(machine.protected && OPERATIONS[operation].interrupts);

function askPower(operation: Operation, selected: MachineSummary[]): void {
  const { title, meaning, interrupts } = OPERATIONS[operation];
  const machines = selected.filter((machine) => suits(machine, operation));
  // Trying again after a refusal must not cycle the others a second time.
  const key = randomId(16);
  const submit = async (): Promise<string> => {
    const refusals: string[] = [];
    for (const { id, name } of machines) {
      const options = { body: { operation }, headers: { 'idempotency-key': `${key}-${id}` } };
      await request('POST', pathOf('hardware', id, 'power'), options).catch((error: unknown) =>
        refusals.push(`${name} (${problemsOf(error)[0]?.message})`),
      );
    }
    if (refusals.length > 0)
      throw new Error(`Sent for ${machines.length - refusals.length}, but not for ${some(refusals)}`);
    return `${title}: sent for ${subjectOf(machines)}.`;
  };
  openDialog(
    <Dialog title={`${title}: ${subjectOf(machines)}`} action={title} danger={interrupts} submit={submit}>
      <p>{meaning}</p>
      {machines.length > 1 && <p>{machines.map(({ name }) => name).join(', ')}</p>}
      <LeftOut
        machines={selected.filter((machine) => !suits(machine, operation))}
        why="because they are protected or have no BMC"
      />
    </Dialog>,
  );
}

export function PowerMenu({ machines }: { machines: MachineSummary[] }): VNode {
  const items = (Object.keys(OPERATIONS) as Operation[])
    .filter((operation) => machines.some((machine) => suits(machine, operation)))
    .map((operation) => ({ title: OPERATIONS[operation].title, choose: () => askPower(operation, machines) }));
  return <Menu title="Power" items={items} />;
}

export function PowerMark({ machine: { power, bmcTrouble } }: { machine: MachineSummary }): VNode | null {
  if (!power) return null;
  return (
    <span class={`power ${bmcTrouble ? 'bad' : toneOf(power)}`}>
      <Icon name={bmcTrouble ? 'alert' : 'power'} /> {title(bmcTrouble ?? power)}
    </span>
  );
}

export function Power({ machine: { metadata, spec, status } }: { machine: Hardware }): VNode {
  const requests = useGet<Page<PowerRequestView>>(pathOf('hardware', metadata.id, 'power'), {
    kinds: ['Hardware'],
    everyMs: 3000,
  });
  const last = requests.data?.items[0];
  const task = useTask();
  const check = async (): Promise<void> => {
    const { power, message } = await request<BmcCheck>('POST', pathOf('hardware', metadata.id, 'check-bmc'), {
      body: {},
    });
    announce(capital(message ?? `the BMC answers, and the power is ${power}.`));
  };
  const checking = may('POST /hardware/{name}/check-bmc') && (
    <button type="button" class="link" disabled={task.busy} onClick={() => task.run(check)}>
      Ask the BMC now
    </button>
  );
  const { power } = status;
  return (
    <Card title="Power" aside={checking}>
      <Failure error={task.error} />
      {power?.trouble && <Notice tone="bad">{capital(power.message ?? power.trouble)}</Notice>}
      <Facts
        of={{
          State: (
            <>
              <Badge state={power?.state ?? 'unknown'} /> <span class="hint">{power && <Time at={power.at} />}</span>
            </>
          ),
          BMC: <code>{spec.bmc?.address}</code>,
          User: spec.bmc?.username,
          Kept: spec.power && title(spec.power),
          'Last request': last && (
            <span class={last.state === 'failed' ? 'wrong' : undefined}>
              {title(last.operation)}: {last.message || last.state}
            </span>
          ),
        }}
      />
    </Card>
  );
}
