import type { VNode } from 'preact';
import type { Page as Listed } from '../../../../contract/schema/record.ts';
import type { Workflow, WorkflowState } from '../../../../contract/schema/workflow.ts';
import { useGet, useNow } from '../../state/hooks.ts';
import { changeView, href, useView, type View } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { capital, elapsed } from '../../ui/format.ts';
import { Await, Empty, Page, RecordLink } from '../../ui/layout.tsx';
import { Badge, Time } from '../../ui/status.tsx';
import { ServerPages, Table } from '../../ui/table.tsx';

const GROUPS: Record<string, WorkflowState[]> = {
  All: [],
  Unfinished: ['pending', 'running'],
  Failed: ['failed', 'timeout'],
  Succeeded: ['success'],
  Cancelled: ['cancelled'],
};

export function Duration({ from, to }: { from: string; to?: string }): VNode {
  const now = useNow(to ? undefined : 1000);
  const ms = to ? Date.parse(to) - Date.parse(from) : Math.round((now - Date.parse(from)) / 1000) * 1000;
  return <>{elapsed(ms)}</>;
}

export function WorkflowList({ filters }: { filters: View }): VNode {
  const query = { ...filters, after: useView().after, limit: 50 };
  const page = useGet<Listed<Workflow>>('/workflows', { kinds: ['Workflow'] }, query);
  const empty = filters.state ? (
    <Empty title="No workflow is in this state" />
  ) : (
    <Empty title="No workflows yet">A workflow is one run of a template on a machine. Install starts one.</Empty>
  );
  return (
    <Await loaded={page}>
      {({ items, next }) => (
        <>
          <Table
            rows={items}
            keyOf={({ metadata }) => metadata.id}
            empty={empty}
            columns={[
              { title: 'Name', cell: ({ metadata }) => <RecordLink page="workflows" name={metadata.name} /> },
              { title: 'State', cell: ({ status }) => <Badge state={status.state} /> },
              {
                title: 'Machine',
                class: 'wide',
                cell: ({ spec }) => <RecordLink page="machines" name={spec.hardware} />,
              },
              { title: 'Template', class: 'widest', cell: ({ status }) => status.template.name },
              {
                title: 'Message',
                class: 'wide clip',
                cell: ({ status }) => <span title={status.message}>{capital(status.message)}</span>,
              },
              { title: 'Created', class: 'wide', cell: ({ metadata }) => <Time at={metadata.createdAt} /> },
              {
                title: 'Took',
                class: 'wide end',
                cell: ({ status }) => status.startedAt && <Duration from={status.startedAt} to={status.finishedAt} />,
              },
            ]}
          />
          <ServerPages next={next} />
        </>
      )}
    </Await>
  );
}

export function WorkflowsPage(): VNode {
  const { state, template, selector } = useView();
  const install = (
    <a class="button primary" href={href(['install'])}>
      Install
    </a>
  );
  const narrowed = template ? `Of the template ${template}` : selector && `With the labels ${selector}`;
  return (
    <Page title="Workflows" lead={narrowed} actions={may('POST /workflows') && install}>
      <div class="card">
        <header class="segments">
          {Object.entries(GROUPS).map(([text, states]) => (
            <button
              key={text}
              type="button"
              aria-pressed={states.join() === (state ?? '')}
              onClick={() => changeView({ state: states.join(), after: undefined })}
            >
              {text}
            </button>
          ))}
        </header>
        <WorkflowList filters={{ state, template, selector }} />
      </div>
    </Page>
  );
}
