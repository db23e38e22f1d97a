-- What has been seen of a machine: its address, its firmware and its inventory. The API shows these in the status.
-- They are apart from what has been decided, so that a DHCP lease or an agent's hello rewrites no hardware row.
create table observations (
  hardware_id uuid primary key references hardware on delete cascade,
  observed jsonb not null,
  inventory_bmc text generated always as (observed->'inventory'->'bmc'->>'address') stored,
  updated_at timestamptz not null default now()
);
create index on observations (inventory_bmc) where inventory_bmc is not null;

insert into observations (hardware_id, observed)
select id, (select jsonb_object_agg(key, value) from jsonb_each(status) where key in ('address', 'firmware', 'inventory'))
from hardware where status ?| array['address', 'firmware', 'inventory'];

alter table hardware drop inventory_bmc, drop wanted_power, add switching_off boolean not null default false;

update hardware set status = status - array['address', 'firmware', 'inventory'],
  switching_off = exists (select from power_requests where hardware_id = hardware.id and holds);

alter table hardware
  add constraint observations_are_apart check (not status ?| array['address', 'firmware', 'inventory']),
  -- The same flags as availabilityOf in src/features/hardware/availability.ts; a test checks that they agree.
  add blockers text[] not null generated always as (array_remove(array[
    case when spec->>'protected' = 'true' then 'protected' end,
    case when spec->>'cordoned' = 'true' then 'cordoned' end,
    case when status ? 'heldAt' then 'held' end,
    case when status ? 'claim' then 'claimed' end,
    case when switching_off then 'switchingOff' end
  ], null)) stored,
  -- The state in which a machine of the pool is kept while it has no workflow, unless something blocks that.
  add wanted_power text generated always as (
    case
      when spec->'bmc' is null or status->>'standing' is distinct from 'accepted' or status->'wipe'->>'state' <> 'done' then null
      when spec->'power' is not null then spec->>'power'
      when status ? 'claim' then 'on'
      when not status ?| array['installed', 'adoptedAt', 'takenBy'] then 'off'
    end
  ) stored;
create index on hardware (id) where wanted_power is not null;
drop index power_requests_hardware_id_idx;

-- Deleting a record now deletes its row of `applied`, so a new kind needs no trigger.
drop function forget_applied cascade;

-- A value that 010_applied.sql copied is now kept under the name of its field.
update applied set secrets = json_build_object('bmc.password', secrets->'bmcPassword')
where secrets->>'bmcPassword' is not null;
