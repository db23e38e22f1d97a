create table networks (like record_columns including all);

-- What each server copy last said about serving a network.
create table network_reports (
  network_id uuid not null references networks on delete cascade,
  server_id uuid not null,
  host text not null,
  address text,
  problem text,
  at timestamptz not null default now(),
  primary key (network_id, server_id)
);

-- One row for each address of a pool, taken or not, and one for each reservation that was asked for.
-- So no flood can grow the table, and the primary key keeps an address from having two holders.
create table leases (
  network_id uuid not null references networks on delete cascade,
  address inet not null,
  pooled boolean not null,
  state text not null default 'free' check (state in ('free', 'offered', 'bound', 'declined')),
  -- The last holder stays after the lease has ended, to be given the same address again.
  mac text collate "C",
  hardware_id uuid,
  reserved boolean not null default false,
  expires_at timestamptz not null default 'epoch',
  primary key (network_id, address)
);
create index on leases (mac, network_id) where mac is not null;
create index on leases (network_id, expires_at, address) where pooled;

-- What netboot saw of each MAC. Sweeps keep it bounded.
create table boot_timeline (
  id bigint generated always as identity,
  mac text collate "C" not null,
  known boolean not null,
  at timestamptz not null,
  stage text not null,
  outcome text not null,
  message text not null,
  network text,
  relay text,
  primary key (mac, id)
);
create index on boot_timeline (id) where not known;
