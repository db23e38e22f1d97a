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
