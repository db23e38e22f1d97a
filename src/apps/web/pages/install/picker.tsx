import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { PhaseBadge } from '../../shared/machines/badges.tsx';
import { canRunWorkflow } from '../../shared/machines/conditions.ts';
import { matchesSearch } from '../../shared/machines/search.ts';
import { Check, Search } from '../../ui/fields.tsx';
import { Card, Empty } from '../../ui/layout.tsx';

const MAX_LISTED = 100;

interface PickerProps {
  machines: MachineSummary[];
  names: string[];
  choose(names: string[]): void;
}

export function MachinePicker({ machines, names, choose }: PickerProps): VNode {
  const [search, setSearch] = useState('');
  // The machines that were chosen when the page opened stay on top, so that no row moves when a box is ticked.
  const [first] = useState(() => new Set(names));
  const chosen = new Set(names);
  const found = machines.filter(canRunWorkflow).filter(matchesSearch(search));
  const listed = found.toSorted((a, b) => Number(first.has(b.name)) - Number(first.has(a.name))).slice(0, MAX_LISTED);
  return (
    <Card title="Machines" aside={<span class="hint">{names.length} chosen</span>} flush>
      <header class="toolbar">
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
      </header>
      {found.length === 0 && (
        <Empty title="No machine here can run a workflow">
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
