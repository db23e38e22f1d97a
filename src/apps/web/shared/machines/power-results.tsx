import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { PowerResults } from '../../../../contract/schema/bmc.ts';
import { pathOf, request } from '../../state/api.ts';
import { useLoad } from '../../state/hooks.ts';
import { announce, closeDialog } from '../../ui/dialog.tsx';
import { capital, tally } from '../../ui/format.ts';
import { RecordLink } from '../../ui/layout.tsx';
import { Failure } from '../../ui/problems.tsx';
import { Badge } from '../../ui/status.tsx';
import { PagedTable } from '../../ui/table.tsx';

export interface MachineResult {
  name: string;
  state: string;
  message?: string;
}

const ORDER = ['failed', 'pending', 'done'];

/** Such as `1 failed, 9 done`. */
export function summarizeResults(results: MachineResult[]): string {
  const counts = tally(results.map(({ state }) => state));
  return ORDER.flatMap((state) => (counts.has(state) ? `${counts.get(state)} ${state}` : [])).join(', ');
}

/** What became of a power action on each machine, with the failures first. */
export function ResultTable({ results }: { results: MachineResult[] }): VNode {
  return (
    <div class="card">
      <PagedTable
        rows={results.toSorted((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state))}
        keyOf={({ name }) => name}
        columns={[
          { title: 'Machine', class: 'wrap', cell: ({ name }) => <RecordLink page="machines" name={name} /> },
          { title: 'Result', class: 'tight', cell: ({ state }) => <Badge state={state} /> },
          { title: 'Message', class: 'wrap', cell: ({ message = '' }) => capital(message) },
        ]}
      />
    </div>
  );
}

const isOpen = ({ items }: PowerResults): boolean => items.some(({ state }) => state === 'pending');

/** Follows a power action until every BMC has carried it out or failed. A lone success closes the dialog. */
export function FollowedResults({ first }: { first: PowerResults }): VNode {
  const latest = useRef(first);
  const path = pathOf('power-batches', String(first.batch));
  const { data = first, error } = useLoad(
    path,
    async (signal) => {
      if (isOpen(latest.current)) latest.current = await request('GET', path, { signal });
      return latest.current;
    },
    { everyMs: 1000 },
  );
  const [only, another] = data.items;
  useEffect(() => {
    if (another || only?.state !== 'done') return;
    announce(`${only.name}: ${only.message || 'done'}.`);
    closeDialog();
  }, [data]);
  return (
    <>
      <p role="status">
        <strong>{summarizeResults(data.items)}.</strong>
        {isOpen(data) && ' It goes on if you close this, and a failure shows under “Needs attention”.'}
      </p>
      <Failure error={error} />
      <ResultTable results={data.items} />
    </>
  );
}
