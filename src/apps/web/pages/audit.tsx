import type { VNode } from 'preact';
import type { AuditEntry } from '../../../contract/schema/access.ts';
import type { Page as Listed } from '../../../contract/schema/record.ts';
import { type MachineResult, ResultTable, summarizeResults } from '../shared/machines/power-results.tsx';
import { useGet, useSettled } from '../state/hooks.ts';
import { changeView, useView } from '../state/route.ts';
import { Dialog, openDialog } from '../ui/dialog.tsx';
import { Search } from '../ui/fields.tsx';
import { pairs, some } from '../ui/format.ts';
import { Await, Empty, Page } from '../ui/layout.tsx';
import { ExactTime, toneOf } from '../ui/status.tsx';
import { ServerPages, Table } from '../ui/table.tsx';

/** For a power action, which goes on after its request was answered. */
function powerResults({ path, records }: AuditEntry): MachineResult[] {
  if (!path.endsWith('/power')) return [];
  return records.flatMap(({ name, result, message }) => (result ? { name, state: result, message } : []));
}

function Result({ entry }: { entry: AuditEntry }): VNode {
  const { status } = entry;
  const results = powerResults(entry);
  if (results.length > 0) {
    const worst = ['failed', 'pending'].find((state) => results.some((each) => each.state === state)) ?? 'done';
    const show = (): void =>
      openDialog(
        <Dialog title="The result for each machine">
          <ResultTable results={results} />
        </Dialog>,
      );
    return (
      <button type="button" class="link" onClick={show}>
        <span class={`dot ${toneOf(worst)}`}>{summarizeResults(results)}</span>
      </button>
    );
  }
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
                        records
                          .toSorted((a, b) => Number(b.result === 'failed') - Number(a.result === 'failed'))
                          .map(({ name, result }) => (result === 'failed' ? `${name} (failed)` : name)),
                        3,
                      ),
                  },
                  { title: 'Result', cell: (entry) => <Result entry={entry} /> },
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
