import type { VNode } from 'preact';
import type { PlacementGroup } from '../../../../contract/schema/placement-group.ts';
import { href } from '../../state/route.ts';
import { capital, title } from '../../ui/format.ts';
import { Card } from '../../ui/layout.tsx';
import { Notice } from '../../ui/problems.tsx';

/** Where a group's members stand: a box for each failure domain. */
export function Placement({ group: { metadata, spec, status } }: { group: PlacementGroup }): VNode {
  const limit = spec.maxPerDomain ? `, at most ${spec.maxPerDomain} in each` : '';
  const policy = `${title(spec.policy.replace('soft-', '')).replace(' ', '-')} by ${spec.topologyKey}${limit}`;
  return (
    <Card
      title={`Placement group ${metadata.name}`}
      aside={
        <span class="hint">
          {policy}
          {spec.policy.startsWith('soft') && ', if it can be had'}
        </span>
      }
    >
      {status.breaches.map((breach) => (
        <Notice key={breach} tone="bad">
          {capital(breach)}
        </Notice>
      ))}
      {status.members === 0 && <p class="hint">No members. Name this group in a claim's placementGroup.</p>}
      {status.members > 0 && (
        <ul class="domains">
          {status.domains.map(({ domain, members }) => (
            <li key={domain ?? 0}>
              <strong>{domain ?? `No ${spec.topologyKey}`}</strong>
              {members.map(({ hardware, claim }) => (
                <a key={hardware} class="dot settled" href={href(['machines', hardware])} title={`Claim ${claim}`}>
                  {hardware}
                </a>
              ))}
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
