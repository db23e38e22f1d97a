-- User-data and parameters are stored encrypted. The server moves what is here in clear, since that takes its key.
alter table template_revisions add secrets sealed_secrets not null default '{}';
alter table default_parameters add secrets sealed_secrets not null default '{}';

-- A replica of version 0.1.0 that is still running would install the masks that stand for those values, and knows
-- nothing of confirmations or handovers. So it may no longer write. It takes this error for a database that is away:
-- it answers 503, and its agents move to another replica.
do $$
declare
  fenced text;
begin
  if not exists (select from servers where seen_at > now() - interval '1 min') then return; end if;
  create function refuse_old_replica() returns trigger language plpgsql as $body$
  begin
    raise 'a newer Ingot has upgraded it. Upgrade this replica too' using errcode = 'object_not_in_prerequisite_state';
  end $body$;
  foreach fenced in array array[
    'agents', 'assignments', 'audit', 'bmcs', 'claims', 'hardware', 'images', 'power_requests', 'rollouts', 'servers', 'workflows'
  ] loop
    execute format(
      'create trigger refuse_old_replica before insert or update or delete on %I for each statement
       when (current_setting(''application_name'') = ''ingot'') execute function refuse_old_replica()', fenced);
  end loop;
end $$;
