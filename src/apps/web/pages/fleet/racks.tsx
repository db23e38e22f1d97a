import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { byText } from '../../state/live.ts';
import { changeView, href, useView } from '../../state/route.ts';
import { Choice } from '../../ui/fields.tsx';
import { count, tally, title } from '../../ui/format.ts';
import { Card } from '../../ui/layout.tsx';
import { labelTerm, toneOf } from '../../ui/status.tsx';
import { stateOf } from './filters.ts';

/** More are drawn on request. Each slot is an element, and 10,000 would take the browser a second. */
const MAX_PARALLEL_SLOTS = 600;
const TALLEST = 21;

const LEGEND = {
  good: 'Available',
  settled: 'In use',
  busy: 'Working',
  notice: 'Waiting',
  bad: 'Failed',
  plain: 'Registered',
};

interface RackProps {
  label: string;
  /** Undefined for the machines that lack the label. */
  value: string | undefined;
  machines: MachineSummary[];
  shown: Set<MachineSummary>;
}

function Rack({ label, value, machines, shown }: RackProps): VNode {
  const states = [...tally(machines.map(stateOf))].map(([state, amount]) => `${amount} ${state}`).join(', ');
  const drawn = machines.slice(0, MAX_PARALLEL_SLOTS);
  const columns = Math.ceil(drawn.length / TALLEST);
  return (
    <figure class="rack">
      {/* The table is the keyboard's and the screen reader's way to each machine. */}
      <div
        role="img"
        aria-label={states}
        data-columns={Math.min(columns, 3)}
        style={{ '--rows': Math.ceil(drawn.length / columns) }}
      >
        {drawn.map((machine) => (
          // biome-ignore lint/a11y/useAnchorContent: it is a part of the picture, whose label describes it
          <a
            key={machine.id}
            class={`${toneOf(stateOf(machine))}${shown.has(machine) ? '' : ' dim'}`}
            style={machine.work?.state === 'running' ? { '--done': `${machine.work.done * 100}%` } : undefined}
            href={href(['machines', machine.name])}
            title={`${machine.name}: ${title(stateOf(machine))}`}
            tabIndex={-1}
          />
        ))}
      </div>
      <figcaption title={states}>
        {value === undefined ? (
          <span class="hint">No {label}</span>
        ) : (
          <button
            type="button"
            class="link"
            onClick={() => changeView({ q: labelTerm(label, value), page: undefined })}
          >
            {value}
          </button>
        )}
        {drawn.length < machines.length && <small class="hint"> (the first {MAX_PARALLEL_SLOTS})</small>}
      </figcaption>
    </figure>
  );
}

/** The machines, stacked by the value of one label. Only racks that hold a machine of `shown` are drawn. */
export function Racks(props: { machines: MachineSummary[]; shown: MachineSummary[]; keys: string[] }): VNode {
  const { machines, keys } = props;
  const label = useView().group ?? keys.find((key) => /(^|\/)rack$/i.test(key)) ?? 'rack';
  const [budget, setBudget] = useState(MAX_PARALLEL_SLOTS);
  const shown = new Set(props.shown);
  const placeOf = ({ labels }: MachineSummary): string | undefined =>
    Object.hasOwn(labels, label) ? labels[label] : undefined;
  const racks = new Map([...new Set(props.shown.map(placeOf))].map((value) => [value, [] as MachineSummary[]]));
  for (const machine of machines) racks.get(placeOf(machine))?.push(machine);

  // The picture keeps its height, or the search box below it would move with each letter.
  const tallest = Math.min(TALLEST, Math.max(...tally(machines.map(placeOf)).values()));
  let slots = 0;
  const drawn = [...racks]
    .sort(([a], [b]) => (a === undefined ? 1 : b === undefined ? -1 : byText(a, b)))
    .filter(([, members]) => {
      const fits = slots < budget;
      slots += Math.max(members.length, 10);
      return fits;
    });
  const grouping = (
    <Choice
      label="Group by label"
      value={label}
      set={(group) => changeView({ group })}
      options={[...new Set([label, ...keys])].map((key) => [key, `By ${key}`])}
    />
  );
  return (
    <Card title="Racks" aside={keys.length > 0 && grouping} flush>
      <div class="racks" style={{ '--tallest': tallest }}>
        {drawn.map(([value, members]) => (
          <Rack key={value ?? 0} label={label} value={value} machines={members} shown={shown} />
        ))}
        {drawn.length < racks.size && (
          <button type="button" onClick={() => setBudget(budget + 4 * MAX_PARALLEL_SLOTS)}>
            {count(racks.size - drawn.length, 'more rack')}
          </button>
        )}
      </div>
      <footer class="legend">
        {Object.entries(LEGEND).map(([tone, meaning]) => (
          <span key={tone} class={`dot ${tone}`}>
            {meaning}
          </span>
        ))}
        {!keys.includes(label) && <span>Give machines a “{label}” label to see them apart.</span>}
      </footer>
    </Card>
  );
}
