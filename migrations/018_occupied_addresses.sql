-- Hosts that use an address with no lease from Ingot. Rows outside the pool are `inherited`, and their number is capped.
alter table leases
  add column inherited boolean not null default false,
  add column found_macs text[],
  drop constraint leases_state_check,
  add constraint leases_state_check check (state in ('free', 'offered', 'bound', 'declined', 'occupied'));
create index on leases (network_id, expires_at) where state = 'occupied';
create index on leases (network_id, expires_at) where inherited;
