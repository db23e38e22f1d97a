-- To find the other records of a BMC. Empty for a host that must be looked up or normalised first.
alter table hardware
  add bmc_ipv4 text generated always as (
    case when spec->'bmc' is not null then coalesce(
      substring(spec->'bmc'->>'address' from '^[^/]*//((?:(?:0|[1-9][0-9]{0,2})[.]){3}(?:0|[1-9][0-9]{0,2}))(?:[:/]|$)'), ''
    ) end
  ) stored,
  add inventory_bmc text generated always as (status->'inventory'->'bmc'->>'address') stored;
create index on hardware (bmc_ipv4) where bmc_ipv4 is not null;
create index on hardware (inventory_bmc) where inventory_bmc is not null;

-- Why the last power request failed, and whose it was, until a later one succeeds.
alter table power add failure text, add failure_by text;
create index on power (hardware_id) where failure_by = 'reconciler';

-- What an operator's power action did to each machine. It is kept for as long as its audit entry.
create table power_results (
  id uuid primary key,
  audit_id bigint not null references audit on delete cascade,
  hardware_id uuid not null,
  name text collate "C" not null,
  operation text not null,
  state text not null check (state in ('pending', 'done', 'failed')),
  message text not null
);
create index on power_results (audit_id);

-- The same, with the progress of requests that are under way. A machine's requests are deleted with it.
create view power_outcomes as
select o.id, o.audit_id, o.hardware_id, o.name, o.operation,
  case when o.state = 'pending' then coalesce(r.state, 'failed') else o.state end as state,
  case when o.state = 'pending' then coalesce(r.message, 'the machine was deleted') else o.message end as message
from power_results o left join power_requests r on r.id = o.id;

-- `reinstall: true` confirms the run that it was created for. A retry needs a confirmation of its own.
update workflows w
set status = jsonb_set(status::jsonb, '{confirmed}',
  jsonb_build_object('at', to_char(created_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')))::json
where state in ('pending', 'running') and spec->>'reinstall' = 'true'
  and not exists (select from events where record_id = w.id and type = 'retried');

-- BMC addresses that a wipe took from an agent's report.
update hardware set status = status || jsonb_build_object('reportedBmc', bmc)
where status->'wipe'->'bmcUser' is not null and bmc = 'ipmi://' || inventory_bmc;
