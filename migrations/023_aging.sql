-- Counts that triggers keep, so that no reader counts rows. A transaction only appends to `tally_changes`, so it waits
-- for no other, and its counts commit or roll back with it. The server folds the changes into `tallies`.
create table tallies (
  name text collate "C" not null,
  key text collate "C" not null,
  amount bigint not null,
  primary key (name, key)
) with (fillfactor = 50);
create table tally_changes (like tallies);

-- Each trigger is made before its table is counted. Its lock keeps running replicas from writing in between.

-- `unlisted members` is, for each claim, the machines that it owns less the members that its status lists.
-- `pool changes` only rises. It counts the changes after which a pending claim may fit.
create function tally_hardware() returns trigger language plpgsql as $$
begin
  insert into tally_changes
  select name, key, sum(amount) from (values
    ('machines', old.phase, -1), ('machines', new.phase, 1),
    ('held machines', case when old.status ? 'heldAt' then '' end, -1),
    ('held machines', case when new.status ? 'heldAt' then '' end, 1),
    ('unlisted members', old.claim_id::text, -1), ('unlisted members', new.claim_id::text, 1),
    ('pool changes', case when 'available' in (old.phase, new.phase)
      or (old.labels, old.claim_id) is distinct from (new.labels, new.claim_id) then '' end, 1)
  ) as change (name, key, amount) where key is not null group by 1, 2 having sum(amount) <> 0;
  return null;
end $$;
create trigger tally after insert or update or delete on hardware for each row execute function tally_hardware();

create function tally_claim() returns trigger language plpgsql as $$
begin
  insert into tally_changes
  select 'unlisted members', coalesce(new.id, old.id), amount from (
    select coalesce(jsonb_array_length(old.status->'members'), 0) - coalesce(jsonb_array_length(new.status->'members'), 0)
  ) as change (amount) where amount <> 0;
  return null;
end $$;
create trigger tally after insert or update or delete on claims for each row execute function tally_claim();

-- Its arguments are the tally's name and the amount.
create function tally_one() returns trigger language plpgsql as $$
begin
  insert into tally_changes values (tg_argv[0], '', tg_argv[1]::int);
  return null;
end $$;
create trigger tally_first_inventory after insert on observations for each row
  when (new.observed ? 'inventory') execute function tally_one('pool changes', 1);
create trigger tally_inventory after update on observations for each row
  when (old.observed->'inventory' is distinct from new.observed->'inventory') execute function tally_one('pool changes', 1);
create trigger tally_first_arrival after insert on agents for each row
  when (new.stream_id is not null) execute function tally_one('connected agents', 1);
create trigger tally_arrival after update on agents for each row
  when (old.stream_id is null and new.stream_id is not null) execute function tally_one('connected agents', 1);
create trigger tally_departure after update on agents for each row
  when (old.stream_id is not null and new.stream_id is null) execute function tally_one('connected agents', '-1');
create trigger tally_removal after delete on agents for each row
  when (old.stream_id is not null) execute function tally_one('connected agents', '-1');

-- Each machine's newest workflow, for as long as that exists.
create table last_workflows (
  hardware_id uuid not null,
  workflow_id uuid not null,
  seq bigint not null,
  failed boolean not null
);

-- Unlike `updated_at` it changes only with the state, so its index costs a workflow's steps nothing.
-- Null for imported history, and for workflows that ended long before this migration.
alter table workflows add ended_at timestamptz;
update workflows set ended_at = updated_at where id in (
  select id from (select id, state, plan is not null as ran, updated_at from workflows order by seq desc limit 10000) newest
  where ran and state not in ('pending', 'running') and updated_at > now() - interval '1 hour');
create index on workflows (ended_at) where ended_at is not null;

create function date_ending() returns trigger language plpgsql as $$
begin
  new.ended_at := case when new.state not in ('pending', 'running') then new.updated_at end;
  return new;
end $$;
create trigger date_ending before update on workflows for each row when (old.state <> new.state) execute function date_ending();

create function workflows_added() returns trigger language plpgsql as $$
begin
  insert into tally_changes select 'workflows', state, count(*) from added group by state;
  insert into last_workflows as l
  select distinct on (machine) machine, id, seq, state in ('failed', 'timeout') from added, unnest(hardware_ids) machine
  where exists (select from hardware where id = machine offset 0) order by machine, seq desc
  on conflict (hardware_id) do update set (workflow_id, seq, failed) = (excluded.workflow_id, excluded.seq, excluded.failed)
  where l.seq < excluded.seq;
  return null;
end $$;
create trigger workflows_added after insert on workflows referencing new table as added
  for each statement execute function workflows_added();

create function workflow_moved() returns trigger language plpgsql as $$
begin
  insert into tally_changes values ('workflows', old.state, -1), ('workflows', new.state, 1);
  if (old.state in ('failed', 'timeout')) <> (new.state in ('failed', 'timeout')) then
    update last_workflows set failed = new.state in ('failed', 'timeout') where workflow_id = new.id;
  end if;
  return null;
end $$;
create trigger workflow_moved after update on workflows for each row when (old.state <> new.state) execute function workflow_moved();

create function workflows_deleted() returns trigger language plpgsql as $$
begin
  insert into tally_changes select 'workflows', state, -count(*) from deleted group by state;
  return null;
end $$;
create trigger workflows_deleted after delete on workflows referencing old table as deleted
  for each statement execute function workflows_deleted();

insert into last_workflows
select machine, w.id, w.seq, w.state in ('failed', 'timeout')
from (select machine, max(seq) as seq from workflows, unnest(hardware_ids) machine group by machine) newest
  join hardware h on h.id = machine join workflows w on w.seq = newest.seq;
alter table last_workflows add primary key (hardware_id),
  add foreign key (hardware_id) references hardware on delete cascade,
  add foreign key (workflow_id) references workflows on delete cascade;
create index on last_workflows (workflow_id);
create index on last_workflows (hardware_id) where failed;

insert into tallies
select name, key, sum(amount) from (
  select 'workflows', state, count(*) from workflows group by state
  union all select 'machines', phase, count(*) from hardware group by phase
  union all select 'held machines', '', count(*) from hardware where status ? 'heldAt'
  union all select 'unlisted members', claim_id::text, count(*) from hardware where claim_id is not null group by claim_id
  union all select 'unlisted members', id::text, -jsonb_array_length(status->'members') from claims
  union all select 'connected agents', '', count(stream_id) from agents
) as counts (name, key, amount) group by 1, 2 having sum(amount) <> 0;

-- Every wipe of every disk. A machine's status has only the last. No foreign key: these outlive all other records.
create table erasures (
  id bigint generated always as identity primary key,
  hardware_id uuid not null,
  -- The machine's name at the time.
  hardware text collate "C" not null,
  erasure jsonb not null
);
create index on erasures (hardware_id, id);
create index on erasures (hardware, id);
create index on erasures ((erasure->>'serial'), id);
create index on erasures ((erasure->>'wwn'), id);

create function erasures_in(status jsonb) returns setof jsonb language sql immutable as $$
  select jsonb_strip_nulls(value) - 'usedAt' from jsonb_array_elements(status->'erasures')
$$;
create function keep_erasures() returns trigger language plpgsql as $$
begin
  insert into erasures (hardware_id, hardware, erasure)
  select new.id, new.name, erasure from erasures_in(new.status) erasure
  where erasure not in (select erasures_in(old.status));
  return null;
end $$;
create trigger keep_imported_erasures after insert on hardware for each row
  when (new.status ? 'erasures') execute function keep_erasures();
create trigger keep_erasures after update on hardware for each row
  when (old.status->'erasures' is distinct from new.status->'erasures') execute function keep_erasures();

insert into erasures (hardware_id, hardware, erasure)
select id, name, erasure from hardware, erasures_in(status) erasure order by erasure->>'at', name, erasure->>'device';

-- A machine has a row in `power_reviews` while it has a wanted power state, so the reconciler reads only what is due.
-- Only replicas that are not upgraded yet use `situation`.
alter table power_reviews alter situation set default '';
create index on power_reviews (due_at);
create function review_power() returns trigger language plpgsql as $$
begin
  if new.wanted_power is null then
    delete from power_reviews where hardware_id = new.id;
  else
    insert into power_reviews (hardware_id, due_at) values (new.id, 'epoch') on conflict (hardware_id) do update set due_at = 'epoch';
  end if;
  return null;
end $$;
create trigger review_first_power after insert on hardware for each row
  when (new.wanted_power is not null) execute function review_power();
create trigger review_power after update on hardware for each row when (
  coalesce(old.wanted_power, new.wanted_power) is not null
  and (old.wanted_power, old.revision, old.claim_id, old.status->'wipe'->'id', old.status->'heldAt')
    is distinct from (new.wanted_power, new.revision, new.claim_id, new.status->'wipe'->'id', new.status->'heldAt')
) execute function review_power();

delete from power_reviews v using hardware h where h.id = hardware_id
  and (wanted_power is null or situation <> concat_ws(' ', wanted_power, revision, claim_id, status->'wipe'->>'id'));
insert into power_reviews (hardware_id, due_at) select id, 'epoch' from hardware where wanted_power is not null on conflict do nothing;

-- A digest of an inventory without what tells one machine from another of its kind: serials, addresses and cabling.
create function inventory_shape(observed jsonb) returns text language sql immutable as $$
  select case when observed ? 'inventory' then md5(
    ((observed->'inventory') - '{system,disks,nics,bmc}'::text[])::text
    || jsonb_path_query_array(observed, '$.inventory.system.vendor')::text
    || jsonb_path_query_array(observed, '$.inventory.system.product')::text
    || jsonb_path_query_array(observed, '$.inventory.disks[*].size')::text
    || jsonb_path_query_array(observed, '$.inventory.disks[*].rotational')::text
    || jsonb_path_query_array(observed, '$.inventory.disks[*].removable')::text
    || jsonb_path_query_array(observed, '$.inventory.nics.size()')::text
    || jsonb_path_query_array(observed, '$.inventory.nics[*].speed')::text) end
$$;
create index on observations (inventory_shape(observed));

-- Lists and sweeps that had to read rows which they did not return.
create index if not exists hardware_available on hardware ((status->'wipe'->>'result' is distinct from 'full'), name)
  where phase = 'available';
create index on hardware using gin (labels) where phase = 'available';
create index on hardware (phase, name);
drop index hardware_phase_idx;
create index on hardware (name) where 'held' = any(blockers);
create index on claims (state, name);
drop index claims_state_idx;
create index on claims (created_at) where state = 'bound' and spec->>'template' is not null;
create index on events (kind, id) where kind <> 'Workflow';
create index on audit (at, id);
create index on idempotency_keys (created_at);
create index on boot_timeline (id);
create index on leases (network_id, address) where pooled;
create index on leases (hardware_id) where hardware_id is not null;

-- With the default of 100, a rack that happens to be in the sample counts as a hundredth of the fleet, and is searched
-- for by walking all machines.
alter table hardware alter labels set statistics 400;
analyze hardware (labels), observations, last_workflows, erasures, tallies;
