import type { ComponentChildren, VNode } from 'preact';
import type { RecordEvent } from '../../../contract/schema/record.ts';
import { pathOf, request } from '../state/api.ts';
import { useList } from '../state/hooks.ts';
import { go } from '../state/route.ts';
import { Dialog, openDialog } from './dialog.tsx';
import { capital, title } from './format.ts';
import { Await, Card, Empty } from './layout.tsx';
import { ExactTime } from './status.tsx';
import { PagedTable } from './table.tsx';

// What every kind of record has.

export function Events({ kind, name }: { kind: string; name: string }): VNode {
  const events = useList<RecordEvent>('/events', { kinds: [kind] }, { kind, name });
  return (
    <Card title="Events" flush>
      <Await loaded={events}>
        {(items) => (
          <PagedTable
            rows={items.toReversed()}
            keyOf={({ id }) => id}
            empty={<Empty title="No events are kept" />}
            columns={[
              { title: 'Time', class: 'tight', cell: ({ at }) => <ExactTime at={at} /> },
              { title: 'Event', class: 'wide tight', cell: ({ type }) => title(type) },
              { title: 'Message', class: 'wrap', cell: ({ message }) => capital(message) },
            ]}
          />
        )}
      </Await>
    </Card>
  );
}

interface Deletion {
  plural: string;
  name: string;
  /** The page to go to afterwards. */
  back?: string[];
  consequence: ComponentChildren;
}

export function askToDelete({ plural, name, back, consequence }: Deletion): void {
  const submit = async (): Promise<string> => {
    await request('DELETE', pathOf(plural, name));
    if (back) go(back);
    return `Deleted ${name}.`;
  };
  openDialog(
    <Dialog title={`Delete ${name}?`} action="Delete" danger submit={submit}>
      <p>{consequence}</p>
    </Dialog>,
  );
}
