-- The same rule as phaseOf in src/schema/lifecycle.ts; a test holds the two together.
alter table hardware add phase text not null generated always as (
  case
    when status->>'standing' in ('discovered', 'rejected', 'retired') then status->>'standing'
    when status->'wipe'->>'state' = 'due' then 'wiping'
    when status->'wipe'->>'state' = 'failed' then 'quarantined'
    when status ?| array['claim', 'installed', 'adoptedAt', 'takenBy'] then 'in-use'
    when status->>'standing' = 'accepted' then 'available'
    else 'registered'
  end
) stored;
alter table hardware add claim_id uuid generated always as ((status->'claim'->>'id')::uuid) stored;
create index on hardware (phase);
create index on hardware (claim_id) where claim_id is not null;
