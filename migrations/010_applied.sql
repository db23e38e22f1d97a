-- What files last said of each record, so that an apply can tell a field that was taken out of a file from one that
-- was set in another way. `said` has the mask for each secret, as a spec does.
create table applied (
  record_id uuid primary key,
  said json not null default '[]',
  -- Which passwords the files have given.
  secrets sealed_secrets not null default '{}'
);

-- A foreign key cannot refer to several tables.
create function forget_applied() returns trigger language plpgsql as $$
begin
  delete from applied where record_id = old.id;
  return null;
end $$;
do $$
declare
  kind_table text;
begin
  foreach kind_table in array
    array['hardware', 'templates', 'workflows', 'networks', 'images', 'placement_groups', 'claims', 'rollouts', 'secrets']
  loop
    execute format('create trigger forget_applied after delete on %I for each row execute function forget_applied()', kind_table);
  end loop;
end $$;

-- A BMC password came from a file if nothing has changed its record, or if the record's events go back to its creation
-- and none says otherwise. Any other machine gets no row, and keeps its password whichever one its file gives first.
insert into applied (record_id, secrets)
select id, json_build_object('bmcPassword', secrets->'bmcPassword') from hardware h
where secrets->>'bmcPassword' is not null and (revision = 1 or (
  select bool_or(type = 'created') and not bool_or(
    (type = 'bmc-set' and message like '%, with a new password') or (type = 'wiped' and message like '%; its BMC is %'))
  from events where record_id = h.id));
