import type { VNode } from 'preact';
import type { Template } from '../../../../contract/schema/template.ts';
import { useList } from '../../state/hooks.ts';
import { href } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { Await, Empty, Page, RecordLink } from '../../ui/layout.tsx';
import { Time } from '../../ui/status.tsx';
import { type Column, PagedTable } from '../../ui/table.tsx';

/** A viewer's templates have no tasks to count. */
const ACTIONS: Column<Template> = {
  title: 'Actions',
  class: 'wide end',
  cell: ({ spec }) => ('source' in spec ? 'Tinkerbell' : spec.tasks.flatMap(({ actions }) => actions).length),
};

export function TemplatesPage(): VNode {
  const templates = useList<Template>('/templates', { kinds: ['Template'] });
  const create = may('POST /templates') && (
    <a class="button primary" href={href(['new-template'])}>
      New template
    </a>
  );
  return (
    <Page
      title="Templates"
      lead="The actions to run on a machine, and the cloud-init data to install."
      actions={create}
    >
      <div class="card">
        <Await loaded={templates}>
          {(rows) => (
            <PagedTable
              rows={rows}
              empty={
                <Empty title="No templates" command="ingot apply -f template.yaml">
                  Write one here, or apply a file.
                </Empty>
              }
              columns={[
                { title: 'Name', cell: ({ metadata }) => <RecordLink page="templates" name={metadata.name} /> },
                { title: 'Description', class: 'wrap', cell: ({ spec }) => spec.description },
                ...(may('POST /templates') ? [ACTIONS] : []),
                { title: 'Revision', class: 'wide end', cell: ({ metadata }) => metadata.revision },
                { title: 'Changed', class: 'wide', cell: ({ metadata }) => <Time at={metadata.updatedAt} /> },
              ]}
            />
          )}
        </Await>
      </div>
    </Page>
  );
}
