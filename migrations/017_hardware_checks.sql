-- A machine's latest hardware check.
create table hardware_checks (
  id uuid primary key,
  hardware_id uuid not null unique references hardware on delete cascade,
  -- Rises with each step, so that of two replicas only one takes it.
  version int not null default 0,
  state json not null,
  cancelled boolean not null default false,
  -- The key of the report's stand-ins. It is in no report, so a guessed serial number cannot be confirmed.
  salt text not null,
  started_at timestamptz not null default now(),
  -- Null once it has ended.
  due_at timestamptz default now()
);
create index on hardware_checks (due_at) where due_at is not null;

-- What its BMC was asked and answered, with everything private already removed.
create table check_exchanges (
  check_id uuid not null references hardware_checks on delete cascade,
  seq bigint generated always as identity,
  exchange json not null,
  primary key (check_id, seq)
);

alter table hardware drop blockers;
alter table hardware
  -- The same flags as availabilityOf in src/features/hardware/availability.ts; a test checks that they agree.
  add blockers text[] not null generated always as (array_remove(array[
    case when spec->>'protected' = 'true' then 'protected' end,
    case when spec->>'cordoned' = 'true' then 'cordoned' end,
    case when status ? 'heldAt' then 'held' end,
    case when status ? 'claim' then 'claimed' end,
    case when status ? 'check' then 'checking' end,
    case when switching_off then 'switchingOff' end
  ], null)) stored;
