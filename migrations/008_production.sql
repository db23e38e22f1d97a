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

-- Every value in a `secrets` column is encrypted, or is one that src/db/sealing.ts leaves alone.
-- It is a domain because a table's own checks run at each update of a row, and a domain's only when it is assigned.
create function is_sealed(secrets json) returns boolean language sql immutable as $$
  select not exists (
    select from json_each(secrets) where key <> 'reportTokens' and value::text !~ '^(\{\}|null|"sealed:.*")$'
  )
$$;
create domain sealed_secrets as json constraint write_secrets_with_seal check (is_sealed(value));
do $$
declare
  kind_table regclass;
begin
  for kind_table in
    select c.oid from pg_attribute a join pg_class c on c.oid = a.attrelid
    where a.attname = 'secrets' and c.relkind = 'r' and c.relnamespace = current_schema()::regnamespace
  loop
    execute format('alter table %s alter secrets type sealed_secrets using secrets::json', kind_table);
  end loop;
end $$;

create table secrets (like record_columns including all);

-- One row: the agents' authority, with its key and the key that signs their credentials.
create table agent_keys (
  ca text not null,
  secrets sealed_secrets not null
);
create unique index on agent_keys ((true));

-- The newest boot credential that each machine has used, and the boot that it is bound to.
create table boot_credentials (
  hardware_id uuid primary key references hardware on delete cascade,
  issued_at bigint not null,
  holder bytea not null
);
