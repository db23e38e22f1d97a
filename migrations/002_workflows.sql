create table workflows (
  like record_columns including all,
  seq bigint generated always as identity unique,
  state text not null check (state in ('pending', 'running', 'success', 'failed', 'timeout', 'cancelled')),
  template_id uuid,
  template_revision integer,
  hardware_ids uuid[] not null,
  -- Null for history that was imported.
  plan json,
  foreign key (template_id, template_revision) references template_revisions
) with (fillfactor = 85);
-- The status is rewritten at every step and never searched, and json is stored without being converted.
alter table workflows alter status drop default, alter status type json;
create index on workflows (state, seq);
create index on workflows (template_id, seq);
create index on workflows using gin (hardware_ids);

-- A machine's part in an unfinished workflow. The primary key allows one such workflow for each machine.
-- The other columns follow from the workflow's status, and are here so that sweeps read narrow rows.
create table assignments (
  hardware_id uuid primary key references hardware,
  workflow_id uuid not null references workflows,
  -- Whether a netboot should lead into the agent.
  boots_agent boolean not null,
  -- Whether the agent has an action to take.
  wanted boolean not null,
  -- Whether the agent should be there now, so that its silence counts.
  expects_agent boolean not null,
  -- The attempt that the agent is running.
  attempt_id text,
  progress json,
  -- The host and port that await-boot probes.
  probe json,
  -- The workflow's next deadline.
  due_at timestamptz not null
) with (fillfactor = 50);
create index on assignments (workflow_id);

-- The running server copies.
create table servers (
  id uuid primary key,
  -- Where it listens, for the other copies to tell their agents.
  whereabouts json not null,
  seen_at timestamptz not null default now()
);

create table agents (
  hardware_id uuid primary key references hardware on delete cascade,
  boot_id text not null,
  -- An agent that comes back with one of these has been replaced.
  past_boot_ids text[] not null default '{}',
  version text not null,
  -- Both null while it is not connected.
  server_id uuid,
  stream_id uuid,
  -- When it connected, or was last heard.
  since timestamptz not null default now()
) with (fillfactor = 70);

create table attempt_output (
  workflow_id uuid not null references workflows on delete cascade,
  attempt_id text not null,
  start bigint not null,
  data bytea not null,
  at timestamptz not null default now(),
  primary key (workflow_id, attempt_id, start)
);
create index on attempt_output (at);
