import type { VNode } from 'preact';
import type { Template } from '../../../../contract/schema/template.ts';
import { useList } from '../../state/hooks.ts';
import { href } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { Empty, Page, PrimaryLink } from '../../ui/layout.tsx';
import { columnFor, idOf } from '../../ui/records.tsx';
import { type Column, LoadedTable } from '../../ui/table.tsx';
import { Time } from '../../ui/time.tsx';

/** Hidden from viewers, because the server sends them templates without tasks. */
const ACTIONS: Column<Template> = {
  title: 'Actions',
  class: 'wide end',
  cell: ({ spec }) => ('source' in spec ? 'Tinkerbell' : spec.tasks.flatMap(({ actions }) => actions).length),
};

export function TemplatesPage(): VNode {
  const templates = useList<Template>('/templates', { kinds: ['Template'] });
  const create = may('POST /templates') && <PrimaryLink label="New template" to={href(['new-template'])} />;
  return (
    <Page title="Templates" lead="The actions to run on a machine, and the data for its first boot." actions={create}>
      <div class="card">
        <LoadedTable<Template>
          loaded={templates}
          keyOf={idOf}
          empty={
            <Empty title="No templates" command="ingot apply -f template.yaml">
              Write one here, or apply a file.
            </Empty>
          }
          columns={[
            columnFor.name('templates'),
            { title: 'Description', class: 'wrap', cell: ({ spec }) => spec.description },
            ...(may('POST /templates') ? [ACTIONS] : []),
            { title: 'Revision', class: 'wide end', cell: ({ metadata }) => metadata.revision },
            { title: 'Changed', class: 'wide', cell: ({ metadata }) => <Time at={metadata.updatedAt} /> },
          ]}
        />
      </div>
    </Page>
  );
}
