-- Every credential of the machine that was issued up to this time has ended. In milliseconds, as `issued_at` is.
alter table boot_credentials add released_at bigint;

-- Which token asked for each credential of `agent-env`. Without a token the credential has ended.
create table process_credentials (
  hardware_id uuid not null references hardware on delete cascade,
  issued_at bigint not null,
  token_id uuid references tokens on delete set null,
  primary key (hardware_id, issued_at)
);
create index on process_credentials (token_id);

-- For those issued so far, the audit log knows the token and nearly the time.
insert into process_credentials
select h.id, floor(extract(epoch from a.at) * 1000),
  case when h.status->'wipe'->>'reason' = 'release' and a.at < (h.status->'wipe'->>'finishedAt')::timestamptz then null
  else (
    select t.id from tokens t where t.type = 'token' and t.name = a.actor and t.created_at <= a.at
    order by t.created_at desc limit 1
  ) end
from audit a join hardware h on h.name = a.records->0->>'name'
where a.path like '%/agent-env' and a.status = 200 and a.at > now() - interval '30 days' and a.at >= h.created_at
on conflict do nothing;

-- The password that a BMC is being given. It is stored before it is sent, so that no crash loses the working one.
create table bmc_password_changes (
  hardware_id uuid primary key references hardware on delete cascade,
  secrets sealed_secrets not null,
  failures integer not null default 0,
  -- Null after a failure that another try would not mend.
  due_at timestamptz
);

-- A wipe that has begun has a frozen plan, and the template of that time was the quick one.
update hardware set status = jsonb_set(status, '{wipe,quick}', 'true')
where phase = 'wiping' and status->'wipe'->>'reason' <> 'retire' and status->'wipe' ? 'workflowId';

-- BMC passwords that operators have set on machines that are still in use.
update hardware h set status = status || '{"ownerChanges": {"bmcPassword": true}}'
where phase = 'in-use' and spec->'bmc'->'password' is not null and (
  select a.role = 'operator' and a.at >= least(
    (h.status->'installed'->>'at')::timestamptz, (h.status->>'adoptedAt')::timestamptz,
    (select max(at) from events where record_id = h.id and type in ('claimed', 'taken'))
  )
  from audit a
  where a.records @> jsonb_build_array(jsonb_build_object('kind', 'Hardware', 'name', h.name))
    and a.path ~ '/(set-bmc|change-bmc-password)$' and a.status = 200
  order by a.id desc limit 1
);
