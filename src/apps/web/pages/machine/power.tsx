import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { BmcCheck, PowerOptions, PowerRequestView, PowerResults } from '../../../../contract/schema/bmc.ts';
import type { Hardware } from '../../../../contract/schema/hardware.ts';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import type { Page } from '../../../../contract/schema/record.ts';
import { FollowedResults } from '../../shared/machines/power-results.tsx';
import { LeftOut, subjectOf } from '../../shared/machines/verb-dialog.tsx';
import { pathOf, randomId, request } from '../../state/api.ts';
import { useGet, useTask } from '../../state/hooks.ts';
import { may } from '../../state/session.ts';
import { announce, Dialog, openDialog } from '../../ui/dialog.tsx';
import { capital, title } from '../../ui/format.ts';
import { Icon } from '../../ui/icon.tsx';
import { Card, Facts } from '../../ui/layout.tsx';
import { Menu } from '../../ui/menu.tsx';
import { Failure, Notice } from '../../ui/problems.tsx';
import { Badge, Time, toneOf } from '../../ui/status.tsx';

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

function PowerDialog({ operation, selected }: { operation: Operation; selected: MachineSummary[] }): VNode {
  const { title, meaning, interrupts } = OPERATIONS[operation];
  const machines = selected.filter((machine) => suits(machine, operation));
  // Trying again after a lost answer must not cycle the machines a second time.
  const [key] = useState(() => randomId(16));
  const [results, setResults] = useState<PowerResults>();
  const submit = async (): Promise<undefined> => {
    const body = { operation, hardware: machines.map(({ id }) => id), confirm: true };
    setResults(await request('POST', '/hardware/power', { body, headers: { 'idempotency-key': key } }));
  };
  return (
    <Dialog title={`${title}: ${subjectOf(machines)}`} danger={interrupts} {...(!results && { action: title, submit })}>
      {results ? (
        <FollowedResults first={results} />
      ) : (
        <>
          <p>{meaning}</p>
          {machines.length > 1 && <p>{machines.map(({ name }) => name).join(', ')}</p>}
        </>
      )}
      <LeftOut
        machines={selected.filter((machine) => !suits(machine, operation))}
        why="because they are protected or have no BMC"
      />
    </Dialog>
  );
}

export function PowerMenu({ machines }: { machines: MachineSummary[] }): VNode {
  const items = (Object.keys(OPERATIONS) as Operation[])
    .filter((operation) => machines.some((machine) => suits(machine, operation)))
    .map((operation) => ({
      title: OPERATIONS[operation].title,
      choose: () => openDialog(<PowerDialog operation={operation} selected={machines} />),
    }));
  return <Menu title="Power" items={items} />;
}

export function PowerMark({ machine: { power, bmcTrouble, powerFailure } }: { machine: MachineSummary }): VNode | null {
  if (!power) return null;
  const fault = bmcTrouble ?? (powerFailure && `${power}, request failed`);
  return (
    <span class={`power ${fault ? 'bad' : toneOf(power)}`} title={powerFailure}>
      <Icon name={fault ? 'alert' : 'power'} /> {title(fault ?? power)}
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
      {!power?.trouble && power?.failure && <Notice tone="bad">{capital(power.failure)}</Notice>}
      {status.reportedBmc && status.reportedBmc === spec.bmc?.address && (
        <Notice tone="notice">
          The machine itself reported this address. <code>ingot hardware set-bmc</code> asks you to confirm it before a
          password of yours is sent there.
        </Notice>
      )}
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
