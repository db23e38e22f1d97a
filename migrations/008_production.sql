drop table tokens;
create table tokens (
  id uuid primary key default gen_random_uuid(),
  -- A sign-in code becomes a console session. Both carry the name and role of the token that asked for the code.
  type text not null default 'token' check (type in ('token', 'code', 'session')),
  parent_id uuid references tokens on delete cascade,
  name text collate "C" not null,
  role text not null check (role in ('viewer', 'operator', 'admin')),
  sha256 bytea not null unique,
  created_by text,
  created_at timestamptz not null default now(),
  expires_at timestamptz,
  used_at timestamptz,
  -- The row stays, or a restart would bring a revoked admin.token back.
  revoked_at timestamptz
);
create unique index on tokens (name) where type = 'token' and revoked_at is null;

create table audit (
  id bigint generated always as identity primary key,
  at timestamptz not null default now(),
  actor text not null,
  role text not null,
  address text not null,
  request_id text not null,
  method text not null,
  path text not null,
  -- These are filled in when the request ends.
  status smallint,
  options json not null default '{}',
  records jsonb not null default '[]'
) with (fillfactor = 90);
create index on audit (actor, id);
create index on audit using gin (records jsonb_path_ops);
