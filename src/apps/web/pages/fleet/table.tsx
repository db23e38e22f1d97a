import type { VNode } from 'preact';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { MachineActions } from '../../shared/machines/actions.tsx';
import { useSelection } from '../../shared/machines/selection.tsx';
import { changeView, href, replace, useView, type View } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { Choice, Options, Search } from '../../ui/fields.tsx';
import { capital, count, diskSizes, size, title } from '../../ui/format.ts';
import { Icon } from '../../ui/icon.tsx';
import { Empty, RecordLink } from '../../ui/layout.tsx';
import { Labels, labelTerm, Meter, PhaseBadge } from '../../ui/status.tsx';
import { type Column, PagedTable } from '../../ui/table.tsx';
import { PowerMark } from '../machine/power.tsx';
import { CONDITIONS, hasFailed, termsOf } from './filters.ts';

/** A label with more values than this, such as an asset tag, is no filter. It can still be typed. */
const MAX_VALUES = 300;

function Name({ machine }: { machine: MachineSummary }): VNode {
  return (
    <span class="name">
      <RecordLink page="machines" name={machine.name} />
      {machine.protected && <Icon name="lock" label="Protected" />}
      {machine.held && <Icon name="alert" label="Held since a restore" />}
      {machine.cordoned && <Icon name="cordon" label="Cordoned" />}
    </span>
  );
}

function Activity({ machine }: { machine: MachineSummary }): VNode {
  const { work, claim, installed, connected } = machine;
  if (!work)
    return (
      <span class="hint">
        {claim ? `Claim ${claim}` : installed ? `Installed with ${installed}` : connected && 'Agent idle'}
      </span>
    );
  const step = work.state === 'pending' ? 'Waiting to boot' : capital(work.action ?? work.template);
  const text = work.awaitsConfirmation ? 'Needs confirmation' : step;
  return (
    <a class="activity" href={href(['workflows', work.name])} title={work.message}>
      {work.state === 'running' && <Meter part={work.done} label={`Progress of ${work.name}`} />}
      {hasFailed(machine) ? <span class="wrong">{`${title(work.state)}: ${work.template}`}</span> : <span>{text}</span>}
    </a>
  );
}

const withTerm = ({ q = '' }: View, term: string): string => [...new Set([...termsOf(q), term])].join(' ');

function columnsFor(view: View): Column<MachineSummary>[] {
  const { sort = 'name' } = view;
  const sortable = (column: Column<MachineSummary>): Column<MachineSummary> => {
    const key = column.title.toLowerCase();
    const head = (
      <button
        type="button"
        class="link"
        onClick={() => changeView({ sort: sort === key ? `-${key}` : key, page: undefined })}
      >
        {column.title}
      </button>
    );
    return { ...column, head, sorted: sort === key ? 'ascending' : sort === `-${key}` ? 'descending' : undefined };
  };
  const choose = (term: string): string => href([], { ...view, q: withTerm(view, term), page: undefined });
  return [
    sortable({ title: 'Name', cell: (machine) => <Name machine={machine} /> }),
    sortable({ title: 'Phase', cell: (machine) => <PhaseBadge {...machine} /> }),
    sortable({ title: 'Power', class: 'wide', cell: (machine) => <PowerMark machine={machine} /> }),
    sortable({ title: 'Activity', cell: (machine) => <Activity machine={machine} /> }),
    sortable({ title: 'Address', class: 'wide', cell: ({ address, macs }) => <code>{address ?? macs[0]}</code> }),
    sortable({ title: 'CPUs', class: 'widest end', cell: ({ cpuThreads }) => cpuThreads }),
    sortable({ title: 'Memory', class: 'widest end', cell: ({ memory }) => memory && size(memory) }),
    sortable({ title: 'Disks', class: 'widest', cell: ({ disks = [] }) => diskSizes(disks) }),
    { title: 'Labels', class: 'wide', cell: ({ labels }) => <Labels labels={labels} choose={choose} /> },
  ];
}

function LabelFilter({ labels }: { labels: Map<string, string[]> }): VNode {
  const view = useView();
  return (
    <select
      aria-label="Filter by label"
      value=""
      onChange={({ currentTarget }) => changeView({ q: withTerm(view, currentTarget.value), page: undefined })}
    >
      <option value="">Add a label filter</option>
      {[...labels]
        .filter(([, values]) => values.length <= MAX_VALUES)
        .map(([key, values]) => (
          <optgroup key={key} label={key}>
            <Options of={values.map((value) => [labelTerm(key, value), value])} />
          </optgroup>
        ))}
    </select>
  );
}

export function MachineTable({ shown, labels }: { shown: MachineSummary[]; labels: Map<string, string[]> }): VNode {
  const view = useView();
  const { chosen, column, clear } = useSelection(shown);
  const isFiltered = Boolean(view.q || view.phase || view.only);
  const conditions = Object.entries(CONDITIONS).map(([name, [text]]): [string, string] => [name, text]);
  return (
    <section class="card" aria-label="Machines">
      <header class="toolbar">
        <Search
          label="Search name, MAC or label=value"
          value={view.q ?? ''}
          set={(q) => changeView({ q, page: undefined })}
        />
        <LabelFilter labels={labels} />
        <Choice
          label="Show only"
          value={view.only ?? ''}
          set={(only) => changeView({ only, page: undefined })}
          options={[['', 'Any state'], ...conditions]}
        />
        {isFiltered && (
          <button type="button" class="link" onClick={() => replace([], { sort: view.sort, group: view.group })}>
            Clear filters
          </button>
        )}
        <output class="hint">{count(shown.length, 'machine')}</output>
      </header>
      <PagedTable
        rows={shown}
        keyOf={({ id }) => id}
        columns={[...(may('POST /hardware/label') ? [column] : []), ...columnsFor(view)]}
        page={Number.parseInt(view.page ?? '', 10) || 1}
        turn={(page) => changeView({ page: page > 1 ? String(page) : undefined })}
        empty={<Empty title="No machine matches">Change the search, or clear the filters.</Empty>}
      />
      {chosen.length > 0 && (
        <section class="bulk" aria-label="Selected machines">
          <strong>{chosen.length.toLocaleString('en')} selected</strong>
          <MachineActions machines={chosen} />
          <button type="button" class="link" onClick={clear}>
            Clear
          </button>
        </section>
      )}
    </section>
  );
}
