import type { VNode } from 'preact';
import type { Workflow } from '../../../../contract/schema/workflow.ts';
import { BootStages, useExplanation } from '../../shared/machines/boot.tsx';
import { AwaitingConfirmation } from '../../shared/machines/power-cuts.tsx';
import { pathOf } from '../../state/api.ts';
import { useGet } from '../../state/hooks.ts';
import { fleet } from '../../state/live.ts';
import { href } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { useStore } from '../../state/store.ts';
import { openDialog } from '../../ui/dialog.tsx';
import { capital } from '../../ui/format.ts';
import { Await, Card, Facts, ForOperators, Page, RecordLink, Tabs } from '../../ui/layout.tsx';
import { Notice, Problems } from '../../ui/problems.tsx';
import { Events } from '../../ui/records.tsx';
import { Badge, Time } from '../../ui/status.tsx';
import { CancelDialog, RetryDialog } from './dialogs.tsx';
import { Duration } from './list.tsx';
import { Logs } from './logs.tsx';
import { TimeAxis } from './time-axis.tsx';

const hasFailed = ({ status }: Workflow): boolean => status.state === 'failed' || status.state === 'timeout';

function Boot({ machine, failed }: { machine: string; failed: boolean }): VNode {
  return (
    <Card title="Boot" aside={<a href={href(['machines', machine], { tab: 'boot-timeline' })}>Timeline</a>}>
      <Await loaded={useExplanation(machine)}>
        {(explanation) => <BootStages explanation={explanation} failed={failed} />}
      </Await>
    </Card>
  );
}

function Outline({ workflow: { metadata, status } }: { workflow: Workflow }): VNode {
  const { template, startedAt, finishedAt, workers } = status;
  const deadline = finishedAt ? undefined : (status.awaitingConfirmation?.until ?? status.startBy ?? status.finishBy);
  return (
    <div class="card strip">
      <Facts
        of={{
          Machine: Object.values(workers).map(({ hardware }) => (
            <RecordLink key={hardware} page="machines" name={hardware} />
          )),
          Template: (
            <>
              <RecordLink page="templates" name={template.name} /> revision {template.revision}
              {template.latestRevision && <span class="hint"> (now {template.latestRevision})</span>}
            </>
          ),
          Created: <Time at={metadata.createdAt} />,
          [finishedAt ? 'Took' : 'Running for']: startedAt && <Duration from={startedAt} to={finishedAt} />,
          'Times out': deadline && <Time at={deadline} />,
          Disks: status.diskWritten ? (status.state === 'success' ? 'Written' : 'Possibly written') : 'Untouched',
        }}
      />
    </div>
  );
}

function Run({ workflow }: { workflow: Workflow }): VNode {
  const { metadata, status } = workflow;
  // A machine's boot is explained for its latest workflow only.
  const machine = useStore(fleet)?.find(({ work }) => work?.name === metadata.name);
  const onBoot = status.actions.some(
    ({ uses, state }) => uses === 'await-boot' && ['running', 'timeout'].includes(state),
  );
  const showsBoot =
    machine &&
    !status.awaitingConfirmation &&
    (onBoot || status.state === 'pending' || status.reason === 'start-timeout');
  return (
    <>
      {hasFailed(workflow) && (
        <Notice tone="bad">
          <p class="lines">{capital(showsBoot ? (status.message.split('\n')[0] ?? '') : status.message)}</p>
        </Notice>
      )}
      <AwaitingConfirmation workflow={metadata.name} />
      {status.clearedAt && (
        <Notice tone="notice">
          Its machine has been released since, so its parameters and output are gone, and it cannot run again.
        </Notice>
      )}
      <Problems tone="notice" problems={status.warnings} />
      <Outline workflow={workflow} />
      {showsBoot && <Boot machine={machine.name} failed={hasFailed(workflow)} />}
      <Card title="Actions" flush>
        <TimeAxis status={status} />
      </Card>
      <Tabs
        tabs={{
          output: () =>
            may('GET /workflows/{name}/logs') ? (
              <Logs key={metadata.id} workflow={workflow} />
            ) : (
              <ForOperators what="A workflow's output" />
            ),
          events: () => <Events kind="Workflow" name={metadata.id} />,
          parameters: () => <Parameters values={workflow.spec.params ?? {}} />,
        }}
      />
    </>
  );
}

function Parameters({ values }: { values: Record<string, unknown> }): VNode {
  const shown = Object.entries(values).map(([name, value]) => [
    name,
    <pre key={name}>{typeof value === 'string' ? value : JSON.stringify(value, null, 2)}</pre>,
  ]);
  return (
    <Card title="Parameters">
      {shown.length > 0 && !may('POST /workflows') && <p class="hint">Their values take the operator role.</p>}
      {shown.length > 0 ? <Facts of={Object.fromEntries(shown)} /> : <p class="hint">None are stored.</p>}
    </Card>
  );
}

function Steering({ workflow }: { workflow: Workflow }): VNode | null {
  const { state, finishedAt, reason, clearedAt } = workflow.status;
  if (state === 'success' || reason === 'imported' || clearedAt) return null;
  return finishedAt ? (
    <button type="button" class="primary" onClick={() => openDialog(<RetryDialog workflow={workflow} />)}>
      Retry
    </button>
  ) : (
    <button type="button" onClick={() => openDialog(<CancelDialog workflow={workflow} />)}>
      Cancel
    </button>
  );
}

export function WorkflowPage({ name }: { name: string }): VNode {
  const loaded = useGet<Workflow>(pathOf('workflows', name), { kinds: ['Workflow', 'Hardware'] });
  const workflow = loaded.data;
  return (
    <Page
      title={workflow?.metadata.name ?? name}
      parent={['Workflows', href(['workflows'])]}
      badges={workflow && <Badge state={workflow.status.state} />}
      lead={workflow && !hasFailed(workflow) && capital(workflow.status.message)}
      actions={workflow && may('POST /workflows/{name}/retry') && <Steering workflow={workflow} />}
    >
      <Await loaded={loaded}>{(record) => <Run workflow={record} />}</Await>
    </Page>
  );
}
