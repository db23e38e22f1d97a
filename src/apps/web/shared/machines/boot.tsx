import type { VNode } from 'preact';
import type { Explanation, Stage } from '../../../../contract/schema/explain.ts';
import { pathOf } from '../../state/api.ts';
import { type Loaded, useGet } from '../../state/hooks.ts';
import { capitalize } from '../../ui/format.ts';
import { Icon } from '../../ui/icon.tsx';
import { Await, Card, Empty } from '../../ui/layout.tsx';
import { LoadedTable } from '../../ui/table.tsx';
import { ExactTime } from '../../ui/time.tsx';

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

function useExplanation(machine: string): Loaded<Explanation> {
  return useGet(pathOf('hardware', machine, 'explain'), { everyMs: 2000 });
}

interface StagesProps {
  explanation: Explanation;
  /** Whether to show the expected stage as missing. While a workflow waits, the stage may still come. */
  failed: boolean;
}

function BootStages({ explanation: { summary, reached, expected, causes }, failed }: StagesProps): VNode {
  const passed = reached ? ORDER.indexOf(reached) : -1;
  const tone = failed ? 'bad' : 'notice';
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
                {isMissing && <Icon name={failed ? 'cross' : 'clock'} label={failed ? 'Missing' : 'Next'} />}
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
          <dl class="causes">
            {causes.map(({ cause, remedy }) => (
              <div key={cause}>
                <dt>{cause}</dt>
                <dd>{capitalize(remedy)}</dd>
              </div>
            ))}
          </dl>
        </details>
      )}
    </>
  );
}

export function BootCard(props: { title: string; aside?: VNode; machine: string; failed: boolean }): VNode {
  const { machine, failed, ...card } = props;
  return (
    <Card {...card}>
      <Await loaded={useExplanation(machine)}>
        {(explanation) => <BootStages explanation={explanation} failed={failed} />}
      </Await>
    </Card>
  );
}

export function BootTimeline({ machine }: { machine: string }): VNode {
  const { data, error } = useExplanation(machine);
  return (
    <Card title="Boot timeline" flush>
      <LoadedTable
        loaded={{ data: data?.timeline.toReversed(), error }}
        empty={<Empty title="The machine has sent no requests">Netboot the machine, and each step shows here.</Empty>}
        columns={[
          { title: 'Time', class: 'tight', cell: ({ at }) => <ExactTime at={at} /> },
          { title: 'Stage', class: 'wide tight', cell: ({ stage }) => STAGES[stage] },
          { title: 'Message', class: 'wrap', cell: ({ message }) => capitalize(message) },
          { title: 'MAC', class: 'wide', cell: ({ mac }) => <code>{mac}</code> },
          { title: 'Network', class: 'widest', cell: ({ network }) => network },
        ]}
      />
    </Card>
  );
}
