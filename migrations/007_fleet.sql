create table placement_groups (like record_columns including all);

-- Who owns a machine is `hardware.claim_id`. A claim's status adds each member's index and workflow.
create table claims (
  like record_columns including all,
  state text generated always as (status->>'state') stored,
  placement_group_id uuid generated always as ((status->'placementGroup'->>'id')::uuid) stored
);
create index on claims (state);
create index on claims (placement_group_id);

create table rollouts (
  like record_columns including all,
  state text generated always as (status->>'state') stored,
  -- A rollout that was paused or has stopped may still have workflows running.
  active boolean generated always as (status->>'state' = 'running' or status->'counts'->'running' > '0') stored
);
