import type { VNode } from 'preact';
import { changeView } from '../../state/route.ts';
import { bindFields, Field } from '../../ui/fields.tsx';
import { Card } from '../../ui/layout.tsx';

/** The fields of a rollout that set its pace, as typed. */
export const DEFAULT_PACE = { canary: '1', maxParallel: '5', maxFailures: '1', topologyKey: '' };
export type Pace = typeof DEFAULT_PACE;

interface PaceProps {
  /** Undefined for all at once. */
  pace: Pace | undefined;
  set(pace: Pace): void;
  labels: string[];
}

export function PaceForm({ pace, set, labels }: PaceProps): VNode {
  const bind = bindFields({ value: pace ?? DEFAULT_PACE, set });
  return (
    <Card title="Pace">
      <Field
        label="Start the machines"
        value={pace ? 'rollout' : ''}
        set={(choice) => changeView({ pace: choice })}
        options={[
          ['', 'All at once'],
          ['rollout', 'As a rollout, a few at a time'],
        ]}
      />
      {pace && (
        <div class="fields">
          <Field label="Canaries" help="These must succeed before the others start." {...bind('canary')} />
          <Field label="At a time" {...bind('maxParallel')} />
          <Field label="Failures that stop it" {...bind('maxFailures')} />
          <Field
            label="Only one at a time in each"
            options={[['', 'No such limit'], ...labels]}
            {...bind('topologyKey')}
          />
        </div>
      )}
    </Card>
  );
}
