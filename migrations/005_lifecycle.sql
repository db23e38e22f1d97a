-- The same rule as phaseOf in src/schema/lifecycle.ts; a test holds the two together.
alter table hardware add phase text not null generated always as (
  case
    when status->>'standing' in ('discovered', 'rejected', 'retired') then status->>'standing'
    when status->'wipe'->>'state' = 'due' then 'wiping'
    when status->'wipe'->>'state' = 'failed' then 'quarantined'
    when status ?| array['claim', 'installed', 'adoptedAt', 'takenBy'] then 'in-use'
    when status->>'standing' = 'accepted' then 'available'
    else 'registered'
  end
) stored;
alter table hardware add claim_id uuid generated always as ((status->'claim'->>'id')::uuid) stored;
create index on hardware (phase);
create index on hardware (claim_id) where claim_id is not null;

alter table hardware add bmc text generated always as (spec->'bmc'->>'address') stored;
create index on hardware (bmc) where bmc is not null;

-- The state in which the reconciler keeps a machine that has no workflow. Only those in the pool have one.
alter table hardware add wanted_power text generated always as (
  case
    when spec->'bmc' is null or status->>'standing' is distinct from 'accepted' or status->'wipe'->>'state' <> 'done'
      or spec->'protected' is not null or spec->'cordoned' is not null then null
    when spec->'power' is not null then spec->>'power'
    when status ? 'claim' then 'on'
    when not status ?| array['installed', 'adoptedAt', 'takenBy'] then 'off'
  end
) stored;
create index on hardware (id) where wanted_power is not null;

-- What a workflow wants of the machine's BMC now.
alter table assignments add power json;

-- A BMC has a row while a server copy talks to it, and while it refuses a password.
create table bmcs (
  endpoint text primary key,
  holder uuid,
  held_until timestamptz not null,
  refusals json not null default '{}'
);

-- What a machine's BMC last said.
create table power (
  hardware_id uuid primary key references hardware on delete cascade,
  address text not null,
  state text not null,
  trouble text,
  message text,
  memory json not null,
  asked_at timestamptz not null
) with (fillfactor = 70);

-- When the reconciler last saw to a machine's power, and what it wanted then.
create table power_reviews (
  hardware_id uuid primary key references hardware on delete cascade,
  situation text not null,
  due_at timestamptz not null
) with (fillfactor = 70);

-- A machine's requests are carried out in order. Only an operator's stay for a while after they have ended.
create table power_requests (
  id uuid primary key,
  seq bigint generated always as identity,
  hardware_id uuid not null references hardware on delete cascade,
  state text not null default 'pending' check (state in ('pending', 'done', 'failed')),
  request json not null,
  progress json not null default '{}',
  message text not null default '',
  -- While a machine may lose its power at any moment, its agent is given no action.
  holds boolean not null default false,
  due_at timestamptz not null default now(),
  created_at timestamptz not null default now()
);
create index on power_requests (hardware_id, seq);
create index on power_requests (due_at) where state = 'pending';
create index on power_requests (hardware_id) where holds;

-- A machine has a row from just before its ISO goes into its BMC's virtual drive until it has been ejected.
create table inserted_media (
  hardware_id uuid primary key references hardware on delete cascade,
  at timestamptz not null default now(),
  due_at timestamptz not null default now()
);
