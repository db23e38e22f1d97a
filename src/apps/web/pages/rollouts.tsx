import type { VNode } from 'preact';
import type { Page as Listed } from '../../../contract/schema/record.ts';
import type { Rollout, Target } from '../../../contract/schema/rollout.ts';
import {
  AwaitingJobs,
  describeSelector,
  inState,
  JOB_COLUMNS,
  Shares,
  type Start,
  StepButton,
} from '../shared/workflows/jobs.tsx';
import { pathOf } from '../state/api.ts';
import { useGet } from '../state/hooks.ts';
import { href, useView } from '../state/route.ts';
import { may } from '../state/session.ts';
import { capital } from '../ui/format.ts';
import { Await, Card, Empty, Facts, Page, RecordLink, Tabs } from '../ui/layout.tsx';
import { Notice } from '../ui/problems.tsx';
import { askToDelete, Events } from '../ui/records.tsx';
import { Badge, Time } from '../ui/status.tsx';
import { type Column, PagedTable, ServerPages, Table } from '../ui/table.tsx';

const FRESH = { kinds: ['Rollout', 'Workflow'] };

function Done({ rollout: { status } }: { rollout: Rollout }): VNode {
  return (
    <span class="activity">
      <Shares counts={status.counts} />
      {status.counts.success ?? 0} of {status.targets.length - (status.counts.skipped ?? 0)}
    </span>
  );
}

export function RolloutsPage(): VNode {
  const page = useGet<Listed<Rollout>>('/rollouts', FRESH, { after: useView().after, limit: 50 });
  const create = may('POST /rollouts') && (
    <a class="button primary" href={href(['install'], { pace: 'rollout' })}>
      New rollout
    </a>
  );
  return (
    <Page title="Rollouts" lead="One template over many machines, a few at a time." actions={create}>
      <div class="card">
        <Await loaded={page}>
          {({ items, next }) => (
            <>
              <Table
                rows={items}
                keyOf={({ metadata }) => metadata.id}
                empty={
                  <Empty title="No rollouts yet">
                    Choose machines and a template. A rollout stops when too many fail.
                  </Empty>
                }
                columns={[
                  { title: 'Name', cell: ({ metadata }) => <RecordLink page="rollouts" name={metadata.name} /> },
                  { title: 'State', cell: ({ status }) => <Badge state={status.state} /> },
                  { title: 'Done', class: 'wide', cell: (rollout) => <Done rollout={rollout} /> },
                  { title: 'Template', class: 'widest', cell: ({ status }) => status.template.name },
                  { title: 'Message', class: 'wide clip', cell: ({ status }) => capital(status.message) },
                  { title: 'Created', class: 'wide', cell: ({ metadata }) => <Time at={metadata.createdAt} /> },
                ]}
              />
              <ServerPages next={next} />
            </>
          )}
        </Await>
      </div>
    </Page>
  );
}

function startOn({ spec, status }: Rollout, ...states: Target['state'][]): Start {
  const { template, targets } = status;
  return {
    template: template.id,
    templateRevision: template.revision,
    params: spec.params,
    jobs: inState(targets, ...states),
  };
}

function Steering({ rollout }: { rollout: Rollout }): VNode {
  const { state, counts } = rollout.status;
  const own = { plural: 'rollouts', name: rollout.metadata.name };
  const remove = (): void =>
    askToDelete({ ...own, back: ['rollouts'], consequence: 'Its machines and workflows stay as they are.' });
  return (
    <>
      {state === 'running' && (
        <StepButton {...own} verb="pause" meaning="No more machines start. The running ones finish." />
      )}
      {['paused', 'stopped'].includes(state) && (
        <StepButton
          {...own}
          verb="resume"
          meaning="It goes on with the machines that wait."
          starts={startOn(rollout, 'waiting')}
        />
      )}
      {Boolean(counts.failed) && state !== 'cancelled' && (
        <StepButton
          {...own}
          verb="retry"
          meaning="The failed machines run again, and it goes on."
          starts={startOn(rollout, 'failed', 'waiting')}
        />
      )}
      {['running', 'paused', 'stopped'].includes(state) ? (
        <StepButton
          {...own}
          verb="cancel"
          meaning="Its unfinished workflows are cancelled, which can leave a disk partly written."
        />
      ) : (
        <button type="button" onClick={remove}>
          Delete
        </button>
      )}
    </>
  );
}

function Details({ rollout }: { rollout: Rollout }): VNode {
  const { metadata, spec, status } = rollout;
  const domain: Column<Target>[] = spec.topologyKey
    ? [{ title: spec.topologyKey, class: 'wide', cell: (each) => each.domain }]
    : [];
  const perDomain = spec.topologyKey ? `, ${spec.maxPerDomain ?? 1} in each ${spec.topologyKey}` : '';
  return (
    <>
      <AwaitingJobs
        plural="rollouts"
        name={metadata.name}
        meaning="It covers all the machines that are left, and not only those that wait now."
        starts={startOn(rollout, 'waiting', 'running', 'failed')}
      />
      {status.changedSince && (
        <Notice tone="notice">
          It goes on with what it was approved with. Changed since then: {status.changedSince.join(', ')}.
        </Notice>
      )}
      <div class="card strip">
        <Facts
          of={{
            Done: <Done rollout={rollout} />,
            Template: (
              <>
                <RecordLink page="templates" name={status.template.name} /> revision {status.template.revision}
              </>
            ),
            Images: status.images?.map(({ name, digest }) => `${name} (${digest.slice(7, 19)})`).join(', '),
            Selector: spec.selector && describeSelector(spec.selector),
            Claim: spec.claim && <RecordLink page="claims" name={spec.claim} />,
            Canaries: spec.canary,
            'At a time': `${spec.maxParallel}${perDomain}`,
            'Failures that stop it': spec.maxFailures || 1,
          }}
        />
      </div>
      <Tabs
        tabs={{
          machines: () => (
            <Card title="Machines" flush>
              <PagedTable<Target> rows={status.targets} columns={[...JOB_COLUMNS, ...domain]} />
            </Card>
          ),
          events: () => <Events kind="Rollout" name={metadata.id} />,
        }}
      />
    </>
  );
}

export function RolloutPage({ name }: { name: string }): VNode {
  const loaded = useGet<Rollout>(pathOf('rollouts', name), FRESH);
  const rollout = loaded.data;
  return (
    <Page
      title={name}
      parent={['Rollouts', href(['rollouts'])]}
      badges={rollout && <Badge state={rollout.status.state} />}
      lead={rollout && capital(rollout.status.message)}
      actions={rollout && may('POST /rollouts') && <Steering rollout={rollout} />}
    >
      <Await loaded={loaded}>{(record) => <Details rollout={record} />}</Await>
    </Page>
  );
}
