import type { VNode } from 'preact';
import type { Sighting } from '../../../contract/schema/explain.ts';
import type { MachineSummary } from '../../../contract/schema/overview.ts';
import type { Page as ListPage } from '../../../contract/schema/record.ts';
import { useSelection } from '../shared/machines/selection.tsx';
import { openVerbDialog } from '../shared/machines/verb-dialog.tsx';
import { VERBS } from '../shared/machines/verbs.ts';
import { useGet } from '../state/hooks.ts';
import { fleet } from '../state/live.ts';
import { may } from '../state/session.ts';
import { useStore } from '../state/store.ts';
import { capitalize, diskSizesText, formatSize } from '../ui/format.ts';
import { Await, Card, Empty, Page, RecordLink } from '../ui/layout.tsx';
import { type Column, LoadedTable, PagedTable } from '../ui/table.tsx';
import { Time } from '../ui/time.tsx';

const COLUMNS: Column<MachineSummary>[] = [
  { title: 'Name', cell: ({ name }) => <RecordLink page="machines" name={name} /> },
  { title: 'Model', class: 'wrap', cell: ({ product }) => product },
  { title: 'Serial', class: 'wide', cell: ({ serial }) => <code>{serial}</code> },
  { title: 'MAC', class: 'wide', cell: ({ macs }) => <code>{macs[0]}</code> },
  { title: 'Address', class: 'widest', cell: ({ address }) => <code>{address}</code> },
  { title: 'CPUs', class: 'wide end', cell: ({ cpuThreads }) => cpuThreads },
  { title: 'Memory', class: 'wide end', cell: ({ memory }) => memory && formatSize(memory) },
  { title: 'Disks', class: 'widest', cell: ({ disks = [] }) => diskSizesText(disks) },
];

function DiscoveredMachines({ machines }: { machines: MachineSummary[] }): VNode {
  const { chosen, column } = useSelection(machines);
  const mayDecide = may('POST /hardware/accept');
  const buttons = (['reject', 'adopt', 'register', 'accept'] as const).map((verb) => (
    <button
      key={verb}
      type="button"
      class={verb === 'accept' ? 'primary' : undefined}
      title={VERBS[verb].meaning}
      disabled={chosen.length === 0}
      onClick={() => openVerbDialog(verb, chosen)}
    >
      {VERBS[verb].title}
    </button>
  ));
  return (
    <Card
      title="Waiting for a decision"
      aside={mayDecide && machines.length > 0 && <div class="buttons">{buttons}</div>}
      flush
    >
      <PagedTable
        rows={machines}
        keyOf={({ id }) => id}
        columns={mayDecide ? [column, ...COLUMNS] : COLUMNS}
        empty={
          <Empty title="No machine is waiting">
            Turn discovery on for a network (<code>discovery: true</code> in its spec), and netboot a machine there that
            has no record. It sends its inventory, and nothing on it is changed.
          </Empty>
        }
      />
    </Card>
  );
}

function UnknownMacs(): VNode {
  const { data, error } = useGet<ListPage<Sighting>>('/sightings', { everyMs: 5000 }, { unknown: true, limit: 200 });
  return (
    <Card title="MACs that have no record" flush>
      <LoadedTable
        loaded={{ data: data?.items, error }}
        empty={
          <Empty title="No unknown MAC has been seen">
            A mistyped MAC in a record shows here when the machine netboots.
          </Empty>
        }
        columns={[
          { title: 'MAC', class: 'tight', cell: ({ mac }) => <code>{mac}</code> },
          { title: 'Seen', class: 'wide tight', cell: ({ at }) => <Time at={at} /> },
          { title: 'Network', class: 'wide', cell: ({ network }) => network },
          { title: 'What happened', class: 'wrap', cell: ({ message }) => capitalize(message) },
        ]}
      />
    </Card>
  );
}

export function DiscoveredPage(): VNode {
  const machines = useStore(fleet)?.filter(({ phase }) => phase === 'discovered');
  return (
    <Page title="Discovered" lead="Machines that netbooted and that Ingot did not know.">
      <Await loaded={{ data: machines }}>{(found) => <DiscoveredMachines machines={found} />}</Await>
      <UnknownMacs />
    </Page>
  );
}
