-- Tinkerbell's bmc Machines and their Secrets. They may arrive before or after the Hardware that refers to them.
create table tinkerbell_bmc_parts (
  kind text not null check (kind in ('Machine', 'Secret')),
  name text not null,
  -- Empty if the file named none.
  namespace text not null,
  data jsonb not null,
  secrets jsonb not null,
  updated_at timestamptz not null default now(),
  primary key (kind, name, namespace)
);

create index on hardware ((spec #>> '{tinkerbell,spec,agentID}')) where spec #>> '{tinkerbell,spec,agentID}' is not null;
