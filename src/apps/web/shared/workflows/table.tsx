import type { VNode } from 'preact';
import type { Workflow } from '../../../../contract/schema/workflow.ts';
import type { View } from '../../state/route.ts';
import { Empty, RecordLink } from '../../ui/layout.tsx';
import { columnFor, idOf } from '../../ui/records.tsx';
import { ServerTable } from '../../ui/table.tsx';
import { Duration } from '../../ui/time.tsx';

export function WorkflowTable({ filters }: { filters: View }): VNode {
  const empty = filters.state ? (
    <Empty title="No workflow is in this state" />
  ) : (
    <Empty title="No workflows yet">A workflow is one run of a template on a machine. Install starts one.</Empty>
  );
  return (
    <ServerTable<Workflow>
      path="/workflows"
      refresh={{ kinds: ['Workflow'] }}
      query={filters}
      keyOf={idOf}
      empty={empty}
      columns={[
        columnFor.name('workflows'),
        columnFor.state,
        { title: 'Machine', class: 'wide', cell: ({ spec }) => <RecordLink page="machines" name={spec.hardware} /> },
        { title: 'Template', class: 'widest', cell: ({ status }) => status.template.name },
        columnFor.message,
        columnFor.created,
        {
          title: 'Took',
          class: 'wide end',
          cell: ({ status }) => status.startedAt && <Duration from={status.startedAt} to={status.finishedAt} />,
        },
      ]}
    />
  );
}
