import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { MachineSummary } from '../../../../contract/schema/overview.ts';
import { countText, shortList } from '../../ui/format.ts';
import { Notice } from '../../ui/problems.tsx';
import type { Column } from '../../ui/table.tsx';

interface Selection {
  /** Only the machines that are still listed, so that an action never reaches a machine that a filter has hidden. */
  chosen: MachineSummary[];
  column: Column<MachineSummary>;
  clear(): void;
}

export function useSelection(listed: MachineSummary[]): Selection {
  const [ids, setIds] = useState(new Set<string>());
  const chosen = ids.size > 0 ? listed.filter(({ id }) => ids.has(id)) : [];
  const all = chosen.length > 0 && chosen.length === listed.length;
  const toggle = (id: string): void => {
    const next = new Set(ids);
    if (!next.delete(id)) next.add(id);
    setIds(next);
  };
  const column: Column<MachineSummary> = {
    title: 'Selected',
    class: 'tick',
    head: (
      <input
        type="checkbox"
        aria-label={`Select all ${listed.length}`}
        checked={all}
        indeterminate={chosen.length > 0 && !all}
        onChange={() => setIds(new Set(all ? [] : listed.map(({ id }) => id)))}
      />
    ),
    cell: ({ id, name }) => (
      <input type="checkbox" aria-label={`Select ${name}`} checked={ids.has(id)} onChange={() => toggle(id)} />
    ),
  };
  return { chosen, column, clear: () => setIds(new Set()) };
}

/** The machine's name if there is only one, and otherwise their number. */
export function describeMachines(machines: MachineSummary[]): string {
  return machines.length === 1 ? (machines[0]?.name ?? '') : countText(machines.length, 'machine');
}

export function LeftOut({ machines, why }: { machines: MachineSummary[]; why: string }): VNode | null {
  if (machines.length === 0) return null;
  return (
    <Notice tone="notice">
      Left out, {why}: {shortList(machines.map(({ name }) => name))}.
    </Notice>
  );
}
