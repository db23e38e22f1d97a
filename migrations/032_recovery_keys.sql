-- The recovery key of each volume that `encrypt` has made. Nothing deletes or replaces one, because no report proves that
-- its volume is gone. So it refers to no other table.
create table recovery_keys (
  attempt_id text primary key,
  hardware_id uuid not null,
  -- The machine's name when the key was stored, and again when its record was deleted.
  hardware text not null,
  volume text not null,
  volume_uuid uuid not null,
  workflow text not null,
  created_at timestamptz not null default clock_timestamp(),
  secrets sealed_secrets not null
);
create index on recovery_keys (hardware_id);
create index on recovery_keys (hardware);
create index on recovery_keys (volume_uuid);
