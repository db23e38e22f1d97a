create table warm_pools (like record_columns including all);

-- The machines that a pool keeps in the agent, and those that failed to get there.
create table warm_machines (
  hardware_id uuid primary key references hardware on delete cascade,
  pool_id uuid not null references warm_pools on delete cascade,
  state text not null,
  -- The machine's last wipe when it joined. A machine becomes available again only through another.
  wipe_id text not null,
  -- The key of the power request that started it, and the digest of the boot image at that time.
  start_id uuid not null,
  boot_image text not null,
  started_at timestamptz not null default now(),
  -- When the wait for its agent ends, or when one that failed may be tried again.
  due_at timestamptz not null,
  -- Why it was last restarted, or why it failed.
  reason text
);
create index on warm_machines (pool_id, (state = 'failed'), due_at);

-- Each machine with a wanted power state now always has a row, so the due checks are found without reading the fleet.
alter table power_reviews drop situation;
create index on power_reviews (due_at);
delete from power_reviews;
insert into power_reviews select id, now() from hardware where wanted_power is not null;

create function review_power() returns trigger language plpgsql as $$
begin
  if new.wanted_power is null then
    delete from power_reviews where hardware_id = new.id;
  else
    insert into power_reviews values (new.id, now()) on conflict (hardware_id) do update set due_at = now();
  end if;
  return null;
end $$;

create trigger review_new_power after insert on hardware for each row
when (new.wanted_power is not null) execute function review_power();

-- When any of these changes, the power is checked again at once.
create trigger review_power after update on hardware for each row
when (coalesce(old.wanted_power, new.wanted_power) is not null
  and (old.wanted_power, old.revision, old.claim_id, old.status->'wipe'->>'id')
    is distinct from (new.wanted_power, new.revision, new.claim_id, new.status->'wipe'->>'id'))
execute function review_power();
