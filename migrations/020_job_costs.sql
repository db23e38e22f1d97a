-- The library's copy of a URL image, for one claim or rollout. It is no record, and has no name.
create table image_copies (
  claim_id uuid references claims on delete cascade,
  rollout_id uuid references rollouts on delete cascade,
  job_id uuid not null generated always as (coalesce(claim_id, rollout_id)) stored,
  -- A digest of the URL and of how it is reached.
  source text not null,
  -- `unshared`: only one machine has needed it so far. `direct`: the server cannot fetch it, so each machine does.
  state text not null check (state in ('unshared', 'importing', 'ready', 'failed', 'direct')),
  -- The machine that needed it first.
  hardware_id uuid not null,
  -- The URL's origin, as messages show it.
  origin text not null,
  -- A digest of the checksum that was asked for, which may be a URL.
  checksum_key text not null,
  -- The real URL, with its checksum, proxy and certificates. They are kept only during the import.
  secrets sealed_secrets not null,
  -- The progress, or what went wrong.
  message text,
  tries integer not null default 0,
  content_id uuid references image_contents,
  import_id uuid references image_contents on delete set null,
  created_at timestamptz not null default now(),
  primary key (job_id, source)
);
create index on image_copies (job_id) where state <> 'unshared';
create index on image_copies (created_at) where state = 'importing';
create index on image_copies (content_id) where content_id is not null;

-- A workflow that installs such a copy uses a content, but no image.
alter table image_uses drop constraint image_uses_pkey;
alter table image_uses alter image_id drop not null, add primary key (workflow_id, content_id);

create or replace view live_image_uses as
select * from image_uses u where exists (select from assignments a where a.workflow_id = u.workflow_id)
union all
select null, null, content_id from approved_images join rollouts on id = rollout_id
where state not in ('success', 'cancelled')
union all
select null, null, content_id from image_copies where content_id is not null;

-- A rollout's targets have a row each, so that a step writes only those that it changes.
create table rollout_targets (
  rollout_id uuid not null references rollouts on delete cascade,
  -- Its place in the list, from 0.
  position integer not null,
  target jsonb not null,
  state text not null generated always as (target->>'state') stored,
  awaits_confirmation boolean not null generated always as (target @> '{"awaitsConfirmation": true}') stored,
  workflow_id uuid generated always as ((target->>'workflowId')::uuid) stored,
  -- As JSON, which tells an empty label from none.
  domain text collate "C" not null generated always as (coalesce((target->'domain')::text, '')) stored,
  primary key (rollout_id, position)
) with (fillfactor = 70);
create index on rollout_targets (rollout_id, position) where state = 'waiting' and not awaits_confirmation;
create index on rollout_targets (rollout_id, domain, position) where state = 'waiting' and not awaits_confirmation;
create index on rollout_targets (rollout_id, state) where state in ('running', 'failed');
create index on rollout_targets (rollout_id, position) where awaits_confirmation;
create index on rollout_targets (workflow_id) where workflow_id is not null;

insert into rollout_targets (rollout_id, position, target)
select id, position - 1, target from rollouts, jsonb_array_elements(status->'targets') with ordinality t (target, position);
update rollouts r set status = (status - 'targets') || (
  select jsonb_strip_nulls(jsonb_build_object('unconfirmed', nullif(count(*), 0)))
  from rollout_targets where rollout_id = r.id and awaits_confirmation);
-- A replica that is not upgraded yet would store a rollout whose targets no other replica sees.
alter table rollouts add constraint upgrade_this_replica_to_store_rollouts check (not status ? 'targets');

-- The controller reads only the unfinished ones.
create index on rollouts (created_at) where active;
create index on rollouts (state);
