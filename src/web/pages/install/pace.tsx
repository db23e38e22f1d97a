import type { VNode } from 'preact';
import { Field } from '../../ui/fields.tsx';
import { Card } from '../../ui/layout.tsx';

/** The fields of a rollout that set its pace, as typed. */
export const GENTLE = { canary: '1', maxParallel: '5', maxFailures: '1', topologyKey: '' };
export type Pace = typeof GENTLE;

interface PaceProps {
  /** Undefined for all at once. */
  pace: Pace | undefined;
  set(pace: Pace | undefined): void;
  labels: string[];
}

export function PaceForm({ pace, set, labels }: PaceProps): VNode {
  const bind = (of: Pace, key: keyof Pace): { value: string; set(value: string): void } => ({
    value: of[key],
    set: (value) => set({ ...of, [key]: value }),
  });
  return (
    <Card title="Pace">
      <Field
        label="Start the machines"
        value={pace ? 'rollout' : ''}
        set={(choice) => set(choice ? GENTLE : undefined)}
        options={[
          ['', 'All at once'],
          ['rollout', 'As a rollout, a few at a time'],
        ]}
      />
      {pace && (
        <div class="fields">
          <Field label="Canaries" help="These must succeed before the others start." {...bind(pace, 'canary')} />
          <Field label="At a time" {...bind(pace, 'maxParallel')} />
          <Field label="Failures that stop it" {...bind(pace, 'maxFailures')} />
          <Field
            label="Only one at a time in each"
            options={[['', 'No such limit'], ...labels]}
            {...bind(pace, 'topologyKey')}
          />
        </div>
      )}
    </Card>
  );
}
