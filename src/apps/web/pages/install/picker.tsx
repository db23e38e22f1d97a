import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { takesWorkflow } from '../../shared/machines/verbs.ts';
import { Check, Search } from '../../ui/fields.tsx';
import { Card, Empty } from '../../ui/layout.tsx';
import { PhaseBadge } from '../../ui/status.tsx';
import { searchFor } from '../fleet/filters.ts';

const MAX_LISTED = 100;

interface PickerProps {
  machines: MachineSummary[];
  names: string[];
  choose(names: string[]): void;
}

export function MachinePicker({ machines, names, choose }: PickerProps): VNode {
  const [search, setSearch] = useState('');
  // Those that the page was opened with stay on top, and nothing jumps when a box is ticked.
  const [first] = useState(() => new Set(names));
  const chosen = new Set(names);
  const found = machines.filter(takesWorkflow).filter(searchFor(search));
  const listed = found.toSorted((a, b) => Number(first.has(b.name)) - Number(first.has(a.name))).slice(0, MAX_LISTED);
  return (
    <Card title="Machines" aside={<span class="hint">{names.length} chosen</span>} flush>
      <div class="toolbar">
        <Search label="Search machines" value={search} set={setSearch} />
        <button
          type="button"
          disabled={found.length === 0}
          onClick={() => choose([...new Set([...names, ...found.map(({ name }) => name)])])}
        >
          Choose all {found.length}
        </button>
        <button type="button" disabled={names.length === 0} onClick={() => choose([])}>
          None
        </button>
      </div>
      {found.length === 0 && (
        <Empty title="No machine here can take a workflow">
          It must be registered, available or in use, not protected, and without an unfinished workflow.
        </Empty>
      )}
      <ul class="picker">
        {listed.map(({ id, name, phase, wipeCaveat }) => (
          <li key={id}>
            <Check
              checked={chosen.has(name)}
              set={(on) => choose(on ? [...names, name] : names.filter((each) => each !== name))}
            >
              {name}
            </Check>
            <PhaseBadge phase={phase} wipeCaveat={wipeCaveat} />
          </li>
        ))}
        {found.length > listed.length && <li class="hint">and {found.length - listed.length} more; search for them</li>}
      </ul>
    </Card>
  );
}
