import type { VNode } from 'preact';
import type { Claim, Member } from '../../../../contract/schema/claim.ts';
import type { PlacementGroup } from '../../../../contract/schema/placement-group.ts';
import {
  describeSelector,
  inState,
  JOB_COLUMNS,
  JobConfirmation,
  type PlannedJobs,
  VerbButton,
} from '../../shared/workflows/jobs.tsx';
import { pathOf } from '../../state/api.ts';
import { useGet } from '../../state/hooks.ts';
import { may } from '../../state/session.ts';
import { DialogButton } from '../../ui/dialog.tsx';
import { capitalize } from '../../ui/format.ts';
import { Await, Card, Empty, Facts, Page, RecordLink, Tabs } from '../../ui/layout.tsx';
import { Events } from '../../ui/records.tsx';
import { Badge } from '../../ui/status.tsx';
import { type Column, PagedTable } from '../../ui/table.tsx';
import { RemoveMembersDialog } from './dialogs.tsx';
import { Placement } from './placement.tsx';

export const REFRESH = { kinds: ['Claim', 'PlacementGroup', 'Hardware', 'Workflow'] };

export const memberCount = ({ spec, status }: Claim): string => `${status.members.length} of ${spec.count}`;

function Members({ claim }: { claim: Claim }): VNode {
  const verbButton = (verb: 'remove' | 'replace', member: Member): VNode => (
    <DialogButton
      class="link"
      label={capitalize(verb)}
      aria-label={`${capitalize(verb)} ${member.hardware}`}
      dialog={<RemoveMembersDialog claim={claim} verb={verb} members={[member]} />}
    />
  );
  const changeColumn: Column<Member> = {
    title: 'Change',
    class: 'end',
    cell: (member) => (
      <span class="activity">
        {verbButton('replace', member)}
        {claim.spec.count > 1 && verbButton('remove', member)}
      </span>
    ),
  };
  const jobColumns = JOB_COLUMNS.filter(({ title }) => title !== 'Workflow' || claim.spec.template);
  const address: Column<Member> = { title: 'Address', class: 'wide', cell: (member) => <code>{member.address}</code> };
  return (
    <Card title="Members" flush>
      <PagedTable<Member>
        rows={claim.status.members}
        columns={[...jobColumns, address, ...(may('POST /claims/{name}/remove') ? [changeColumn] : [])]}
        empty={<Empty title="No members yet">The claim takes its machines as soon as enough are available.</Empty>}
      />
    </Card>
  );
}

function Group({ id }: { id: string }): VNode {
  const loaded = useGet<PlacementGroup>(pathOf('placement-groups', id), REFRESH);
  return <Await loaded={loaded}>{(group) => <Placement group={group} />}</Await>;
}

function plannedJobs({ spec, status }: Claim, ...states: Member['state'][]): PlannedJobs | undefined {
  const { template, templateRevision, params } = spec;
  return template ? { template, templateRevision, params, jobs: inState(status.members, ...states) } : undefined;
}

function Actions({ claim }: { claim: Claim }): VNode {
  const { members } = claim.status;
  const record = { plural: 'claims', name: claim.metadata.name };
  const { template } = claim.spec;
  return (
    <>
      {inState(members, 'failed').length > 0 && (
        <VerbButton
          {...record}
          verb="retry"
          meaning="The failed members get new workflows."
          starts={plannedJobs(claim, 'failed', 'waiting')}
        />
      )}
      {claim.spec.paused ? (
        <VerbButton
          {...record}
          verb="resume"
          meaning={`The claim takes any missing members from the wiped machines in the pool${template ? `, and runs ${template} on them` : ''}.`}
          starts={plannedJobs(claim, 'waiting')}
        />
      ) : (
        <VerbButton {...record} verb="pause" meaning="The claim then takes no machines and starts no workflows." />
      )}
      <DialogButton label="Delete" dialog={<RemoveMembersDialog claim={claim} verb="delete" members={members} />} />
    </>
  );
}

function Details({ claim }: { claim: Claim }): VNode {
  const { metadata, spec, status } = claim;
  return (
    <>
      <JobConfirmation
        plural="claims"
        name={metadata.name}
        meaning="This confirms the current members, but none that the claim takes later."
        starts={plannedJobs(claim, 'waiting', 'running')}
      />
      <Facts
        strip
        of={{
          Members: memberCount(claim),
          Selector: describeSelector(spec.selector),
          Template: spec.template && <RecordLink page="templates" name={spec.template} />,
          'Placement group': spec.placementGroup,
        }}
      />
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
  const loaded = useGet<Claim>(pathOf('claims', name), REFRESH);
  const claim = loaded.data;
  return (
    <Page
      title={name}
      parent={['Claims', 'claims']}
      badges={[claim?.status.state, claim?.spec.paused && 'paused'].map(
        (state) => state && <Badge key={state} state={state} />,
      )}
      lead={claim && capitalize(claim.status.message)}
      actions={claim && may('POST /claims') && <Actions claim={claim} />}
    >
      <Await loaded={loaded}>{(record) => <Details claim={record} />}</Await>
    </Page>
  );
}
