import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { PowerResults } from '../../../../contract/schema/bmc.ts';
import { pathOf, request } from '../../state/api.ts';
import { useLoad } from '../../state/hooks.ts';
import { closeDialog, showToast } from '../../ui/dialog.tsx';
import { capitalize, tallyText } from '../../ui/format.ts';
import { RecordLink } from '../../ui/layout.tsx';
import { ErrorNotice } from '../../ui/problems.tsx';
import { Badge } from '../../ui/status.tsx';
import { PagedTable } from '../../ui/table.tsx';

export interface MachineResult {
  name: string;
  state: string;
  message?: string;
}

const ORDER = ['failed', 'pending', 'done'];

export function worstFirst(results: MachineResult[]): MachineResult[] {
  return results.toSorted((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
}

/** Such as `1 failed, 9 done`. */
export function summarizeResults(results: MachineResult[]): string {
  return tallyText(worstFirst(results).map(({ state }) => state));
}

/** The result of a power action on each machine. */
export function ResultTable({ results }: { results: MachineResult[] }): VNode {
  return (
    <div class="card">
      <PagedTable
        rows={worstFirst(results)}
        keyOf={({ name }) => name}
        columns={[
          { title: 'Machine', class: 'wrap', cell: ({ name }) => <RecordLink page="machines" name={name} /> },
          { title: 'Result', class: 'tight', cell: ({ state }) => <Badge state={state} /> },
          { title: 'Message', class: 'wrap', cell: ({ message = '' }) => capitalize(message) },
        ]}
      />
    </div>
  );
}

const hasPending = ({ items }: PowerResults): boolean => items.some(({ state }) => state === 'pending');

/** Polls a power action until every BMC has finished. With a single machine, success closes the dialog. */
export function LiveResults({ first }: { first: PowerResults }): VNode {
  const latest = useRef(first);
  const path = pathOf('power-batches', String(first.batch));
  const { data = first, error } = useLoad(
    path,
    async (signal) => {
      if (hasPending(latest.current)) latest.current = await request('GET', path, { signal });
      return latest.current;
    },
    { everyMs: 1000 },
  );
  const [only, another] = data.items;
  useEffect(() => {
    if (another || only?.state !== 'done') return;
    showToast(`${only.name}: ${only.message || 'done'}.`);
    closeDialog();
  }, [data]);
  return (
    <>
      <p role="status">
        <strong>{summarizeResults(data.items)}.</strong>
        {hasPending(data) &&
          ' The action continues if you close this dialog. Any failure then shows under “Needs attention”.'}
      </p>
      <ErrorNotice error={error} />
      <ResultTable results={data.items} />
    </>
  );
}
