import type { VNode } from 'preact';
import type { Claim, Member } from '../../../../contract/schema/claim.ts';
import type { PlacementGroup } from '../../../../contract/schema/placement-group.ts';
import {
  AwaitingJobs,
  describeSelector,
  inState,
  JOB_COLUMNS,
  type Start,
  StepButton,
} from '../../shared/workflows/jobs.tsx';
import { pathOf } from '../../state/api.ts';
import { useGet, useList } from '../../state/hooks.ts';
import { href } from '../../state/route.ts';
import { may } from '../../state/session.ts';
import { openDialog } from '../../ui/dialog.tsx';
import { capital } from '../../ui/format.ts';
import { Await, Card, Empty, Facts, Page, RecordLink, Tabs } from '../../ui/layout.tsx';
import { Events } from '../../ui/records.tsx';
import { Badge } from '../../ui/status.tsx';
import { type Column, PagedTable } from '../../ui/table.tsx';
import { DepartureDialog, NewClaimDialog } from './dialogs.tsx';
import { Placement } from './placement.tsx';

const FRESH = { kinds: ['Claim', 'PlacementGroup', 'Hardware', 'Workflow'] };

const membersOf = ({ spec, status }: Claim): string => `${status.members.length} of ${spec.count}`;

export function ClaimsPage(): VNode {
  const claims = useList<Claim>('/claims', FRESH);
  const groups = useList<PlacementGroup>('/placement-groups', FRESH);
  const create = may('POST /claims') && (
    <button type="button" class="primary" onClick={() => openDialog(<NewClaimDialog />)}>
      New claim
    </button>
  );
  return (
    <Page title="Claims" lead="Machines that were taken from the pool together, and where they stand." actions={create}>
      <div class="card">
        <Await loaded={claims}>
          {(rows) => (
            <PagedTable
              rows={rows}
              keyOf={({ metadata }) => metadata.id}
              empty={
                <Empty title="No claims yet">
                  Accept machines into the pool, and then claim a number of them by their labels.
                </Empty>
              }
              columns={[
                { title: 'Name', cell: ({ metadata }) => <RecordLink page="claims" name={metadata.name} /> },
                { title: 'State', cell: ({ status }) => <Badge state={status.state} /> },
                { title: 'Members', cell: membersOf },
                { title: 'Template', class: 'widest', cell: ({ spec }) => spec.template },
                { title: 'Placement', class: 'wide', cell: ({ spec }) => spec.placementGroup },
                {
                  title: 'Message',
                  class: 'wide clip',
                  cell: ({ status }) => <span title={status.message}>{capital(status.message)}</span>,
                },
              ]}
            />
          )}
        </Await>
      </div>
      <Await loaded={groups}>{(all) => all.map((group) => <Placement key={group.metadata.id} group={group} />)}</Await>
    </Page>
  );
}

function Members({ claim }: { claim: Claim }): VNode {
  const depart = (verb: 'remove' | 'replace', member: Member): VNode => (
    <button
      type="button"
      class="link"
      aria-label={`${capital(verb)} ${member.hardware}`}
      onClick={() => openDialog(<DepartureDialog claim={claim} verb={verb} members={[member]} />)}
    >
      {capital(verb)}
    </button>
  );
  const changing: Column<Member> = {
    title: 'Change',
    class: 'end',
    cell: (member) => (
      <span class="activity">
        {depart('replace', member)}
        {claim.spec.count > 1 && depart('remove', member)}
      </span>
    ),
  };
  const own = JOB_COLUMNS.filter(({ title }) => title !== 'Workflow' || claim.spec.template);
  const address: Column<Member> = { title: 'Address', class: 'wide', cell: (member) => <code>{member.address}</code> };
  return (
    <Card title="Members" flush>
      <PagedTable<Member>
        rows={claim.status.members}
        columns={[...own, address, ...(may('POST /claims/{name}/remove') ? [changing] : [])]}
        empty={<Empty title="No members yet">It takes its machines as soon as enough are available.</Empty>}
      />
    </Card>
  );
}

function Group({ id }: { id: string }): VNode {
  const loaded = useGet<PlacementGroup>(pathOf('placement-groups', id), FRESH);
  return <Await loaded={loaded}>{(group) => <Placement group={group} />}</Await>;
}

function startOn({ spec, status }: Claim, ...states: Member['state'][]): Start | undefined {
  const { template, templateRevision, params } = spec;
  return template ? { template, templateRevision, params, jobs: inState(status.members, ...states) } : undefined;
}

function Steering({ claim }: { claim: Claim }): VNode {
  const { members } = claim.status;
  const own = { plural: 'claims', name: claim.metadata.name };
  const { template } = claim.spec;
  return (
    <>
      {inState(members, 'failed').length > 0 && (
        <StepButton
          {...own}
          verb="retry"
          meaning="The failed members get new workflows."
          starts={startOn(claim, 'failed', 'waiting')}
        />
      )}
      {claim.spec.paused ? (
        <StepButton
          {...own}
          verb="resume"
          meaning={`It takes any machines that it lacks from the wiped ones in the pool${template ? `, and runs ${template} on them` : ''}.`}
          starts={startOn(claim, 'waiting')}
        />
      ) : (
        <StepButton {...own} verb="pause" meaning="It takes no machine and starts nothing." />
      )}
      <button
        type="button"
        onClick={() => openDialog(<DepartureDialog claim={claim} verb="delete" members={members} />)}
      >
        Delete
      </button>
    </>
  );
}

function Details({ claim }: { claim: Claim }): VNode {
  const { metadata, spec, status } = claim;
  return (
    <>
      <AwaitingJobs
        plural="claims"
        name={metadata.name}
        meaning="It covers the present members, and none that the claim takes later."
        starts={startOn(claim, 'waiting', 'running')}
      />
      <div class="card strip">
        <Facts
          of={{
            Members: membersOf(claim),
            Selector: describeSelector(spec.selector),
            Template: spec.template && <RecordLink page="templates" name={spec.template} />,
            'Placement group': spec.placementGroup,
          }}
        />
      </div>
      <Tabs
        tabs={{
          members: () => (
            <>
              <Members claim={claim} />
              {status.placementGroup && <Group id={status.placementGroup.id} />}
            </>
          ),
          events: () => <Events kind="Claim" name={metadata.id} />,
        }}
      />
    </>
  );
}

export function ClaimPage({ name }: { name: string }): VNode {
  const loaded = useGet<Claim>(pathOf('claims', name), FRESH);
  const claim = loaded.data;
  return (
    <Page
      title={name}
      parent={['Claims', href(['claims'])]}
      badges={[claim?.status.state, claim?.spec.paused && 'paused'].map(
        (state) => state && <Badge key={state} state={state} />,
      )}
      lead={claim && capital(claim.status.message)}
      actions={claim && may('POST /claims') && <Steering claim={claim} />}
    >
      <Await loaded={loaded}>{(record) => <Details claim={record} />}</Await>
    </Page>
  );
}
