import type { VNode } from 'preact';
import type { Labels } from '../../../../contract/schema/record.ts';
import { href } from '../../state/route.ts';
import { capitalize } from '../../ui/format.ts';
import { Badge } from '../../ui/status.tsx';
import { labelTerm } from './search.ts';

/** Adds a second badge if the machine's disks are less clean than its phase suggests. */
export function PhaseBadge({ phase, wipeCaveat }: { phase: string; wipeCaveat?: string }): VNode {
  return (
    <span class="chips">
      <Badge state={phase} />
      {wipeCaveat && <span class="badge notice">{capitalize(wipeCaveat)}</span>}
    </span>
  );
}

/** Each label links to the machines that have it. `linkTo` can give another link for the label's search term. */
export function LabelChips({ labels, linkTo }: { labels: Labels; linkTo?(term: string): string }): VNode {
  return (
    <span class="chips">
      {Object.entries(labels).map(([key, value]) => {
        const term = labelTerm(key, value);
        return (
          <a key={key} class="chip" href={linkTo?.(term) ?? href([], { q: term })}>
            <span>{key}=</span>
            {value}
          </a>
        );
      })}
    </span>
  );
}
