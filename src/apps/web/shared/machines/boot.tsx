import type { VNode } from 'preact';
import type { Explanation, Stage } from '../../../../contract/schema/explain.ts';
import { pathOf } from '../../state/api.ts';
import { type Loaded, useGet } from '../../state/hooks.ts';
import { capital } from '../../ui/format.ts';
import { Icon } from '../../ui/icon.tsx';
import { Await, Card, Empty } from '../../ui/layout.tsx';
import { ExactTime } from '../../ui/status.tsx';
import { PagedTable } from '../../ui/table.tsx';

const STAGES: Record<Stage, string> = {
  power: 'Power',
  dhcp: 'DHCP',
  'boot-file': 'Boot file',
  script: 'Script',
  kernel: 'Kernel',
  agent: 'Agent',
  action: 'Actions',
  'first-boot': 'First boot',
};
const ORDER = Object.keys(STAGES) as Stage[];

export function useExplanation(machine: string): Loaded<Explanation> {
  return useGet(pathOf('hardware', machine, 'explain'), { everyMs: 2000 });
}

interface StagesProps {
  explanation: Explanation;
  /** Whether it is a fault that the expected stage has not come. While a workflow waits, it may be only a matter of time. */
  failed: boolean;
}

export function BootStages({ explanation: { summary, reached, expected, causes }, failed }: StagesProps): VNode {
  const passed = reached ? ORDER.indexOf(reached) : -1;
  const tone = failed ? 'bad' : 'notice';
  const advice = (
    <dl class="causes">
      {causes.map(({ cause, remedy }) => (
        <div key={cause}>
          <dt>{cause}</dt>
          <dd>{capital(remedy)}</dd>
        </div>
      ))}
    </dl>
  );
  return (
    <>
      <ol class="stages">
        {ORDER.map((stage, index) => {
          const [isMissing, isPassed] = [stage === expected, index <= passed && stage !== expected];
          return (
            <li
              key={stage}
              class={isMissing ? tone : isPassed ? 'good' : 'faint'}
              aria-current={isMissing ? 'step' : undefined}
            >
              <span class="mark">
                {isPassed && <Icon name="check" label="Passed" />}
                {isMissing && <Icon name={failed ? 'cross' : 'audit'} label={failed ? 'Missing' : 'Next'} />}
              </span>
              {STAGES[stage]}
            </li>
          );
        })}
      </ol>
      <p class="verdict">{summary}</p>
      {causes.length > 0 && (
        <details open={failed}>
          <summary>{failed ? 'Likely causes' : 'If you expected more'}</summary>
          {advice}
        </details>
      )}
    </>
  );
}

export function BootLog({ machine }: { machine: string }): VNode {
  return (
    <Card title="Boot timeline" flush>
      <Await loaded={useExplanation(machine)}>
        {({ timeline }) => (
          <PagedTable
            rows={timeline.toReversed()}
            empty={<Empty title="Nothing has been heard from it">Netboot the machine, and each step shows here.</Empty>}
            columns={[
              { title: 'Time', class: 'tight', cell: ({ at }) => <ExactTime at={at} /> },
              { title: 'Stage', class: 'wide tight', cell: ({ stage }) => STAGES[stage] },
              { title: 'Message', class: 'wrap', cell: ({ message }) => capital(message) },
              { title: 'MAC', class: 'wide', cell: ({ mac }) => <code>{mac}</code> },
              { title: 'Network', class: 'widest', cell: ({ network }) => network },
            ]}
          />
        )}
      </Await>
    </Card>
  );
}
