-- What an unfinished rollout was approved with, besides its template's revision and its parameters.
create table approvals (
  rollout_id uuid primary key references rollouts on delete cascade,
  -- The site-wide defaults and the values of Secret records.
  secrets sealed_secrets not null,
  -- The digests of the files that its first machines downloaded.
  downloads jsonb not null default '{}'
);

create table approved_images (
  rollout_id uuid not null references approvals on delete cascade,
  name text collate "C" not null,
  content_id uuid not null references image_contents on delete cascade,
  primary key (rollout_id, name)
);
create index on approved_images (content_id);

-- Contents that are in this view are not collected.
create or replace view live_image_uses as
select * from image_uses u where exists (select from assignments a where a.workflow_id = u.workflow_id)
union all
select null, null, content_id from approved_images join rollouts on id = rollout_id
where state not in ('success', 'cancelled');
