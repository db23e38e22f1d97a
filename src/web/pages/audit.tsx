import type { VNode } from 'preact';
import type { AuditEntry } from '../../schema/access.ts';
import type { Page as Listed } from '../../schema/record.ts';
import { useGet, useSettled } from '../state/query.ts';
import { changeView, useView } from '../state/route.ts';
import { Search } from '../ui/fields.tsx';
import { pairs, some } from '../ui/format.ts';
import { Await, Empty, Page } from '../ui/layout.tsx';
import { ExactTime } from '../ui/status.tsx';
import { ServerPages, Table } from '../ui/table.tsx';

function Result({ status }: { status?: number }): VNode {
  if (status === undefined) return <span class="badge notice">No answer</span>;
  return status < 400 ? (
    <span class="badge good">Done</span>
  ) : (
    <span class="badge bad">
      {status < 500 ? 'Refused' : 'Failed'} {status}
    </span>
  );
}

function Call({ entry: { at, actor, method, path, options } }: { entry: AuditEntry }): VNode {
  return (
    <>
      <code>
        {method} {path.replace('/api/v1', '')} <span class="hint">{pairs(options)}</span>
      </code>
      <div class="on-phone hint">
        <ExactTime at={at} /> · {actor}
      </div>
    </>
  );
}

export function AuditPage(): VNode {
  const { actor = '', name = '', after } = useView();
  const query = {
    actor: useSettled(actor).trim() || undefined,
    name: useSettled(name).trim() || undefined,
    after,
    limit: 50,
  };
  const page = useGet<Listed<AuditEntry>>('/audit', { everyMs: 5000 }, query);
  return (
    <Page title="Audit log" lead="Who changed what, and who was refused.">
      <div class="card">
        <header class="toolbar">
          <Search label="A token's name" value={actor} set={(actor) => changeView({ actor, after: undefined })} />
          <Search label="A record's name" value={name} set={(name) => changeView({ name, after: undefined })} />
        </header>
        <Await loaded={page}>
          {({ items, next }) => (
            <>
              <Table
                rows={items}
                keyOf={({ id }) => id}
                empty={
                  <Empty title="No entries">
                    Each request that changes something shows here. Names must match in full.
                  </Empty>
                }
                columns={[
                  { title: 'Time', class: 'wide tight', cell: ({ at }) => <ExactTime at={at} /> },
                  { title: 'Who', class: 'wide', cell: (entry) => <span title={entry.role}>{entry.actor}</span> },
                  { title: 'Request', class: 'wrap', cell: (entry) => <Call entry={entry} /> },
                  {
                    title: 'Records',
                    class: 'wide wrap',
                    cell: ({ records }) =>
                      some(
                        records.map((record) => record.name),
                        3,
                      ),
                  },
                  { title: 'Result', cell: ({ status }) => <Result status={status} /> },
                  { title: 'From', class: 'widest', cell: ({ address }) => <code>{address}</code> },
                ]}
              />
              <ServerPages next={next} />
            </>
          )}
        </Await>
      </div>
    </Page>
  );
}
