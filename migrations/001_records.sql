-- Every record kind has a table that starts `like record_columns including all`.
-- `spec` is json, not jsonb, because the order of a user's keys matters in what is rendered from them.
create table record_columns (
  id uuid primary key,
  name text collate "C" not null unique,
  labels jsonb not null default '{}',
  revision integer not null default 1,
  spec json not null,
  status jsonb not null default '{}',
  -- Write-only values that were taken out of the spec.
  secrets json not null default '{}',
  created_at timestamptz not null default now(),
  updated_at timestamptz not null default now()
);
create index on record_columns using gin (labels);

create table events (
  id bigint generated always as identity primary key,
  at timestamptz not null default now(),
  kind text not null,
  record_id uuid not null,
  name text not null,
  type text not null,
  message text not null
);
create index on events (record_id, id);

create table idempotency_keys (
  key text primary key,
  fingerprint text not null,
  response json,
  created_at timestamptz not null default now()
);

-- Values that all server copies share, such as the agents' certificate authority.
create table settings (
  name text primary key,
  value json not null
);

create table tokens (
  name text primary key,
  sha256 bytea not null unique,
  created_at timestamptz not null default now()
);

create table hardware (like record_columns including all);

-- A MAC or an address belongs to one machine.
create table hardware_identifiers (
  value text collate "C" primary key,
  type text not null check (type in ('mac', 'ip')),
  hardware_id uuid not null references hardware on delete cascade
);
create index on hardware_identifiers (hardware_id);

create table templates (like record_columns including all);

-- No foreign key: a revision outlives its template while a workflow refers to it.
create table template_revisions (
  template_id uuid not null,
  revision integer not null,
  spec json not null,
  -- The file and lines it came from, for errors that show only when it is rendered.
  origin json not null,
  created_at timestamptz not null default now(),
  primary key (template_id, revision)
);

create table default_parameters (
  name text collate "C" primary key,
  value json not null
);
