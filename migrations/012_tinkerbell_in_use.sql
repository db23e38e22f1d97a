-- Machines that were imported while their Tinkerbell Hardware said that they are in use. The same rule as statedUse in
-- src/integrations/tinkerbell/files/in-use.ts.
update hardware set status = status || jsonb_build_object('adoptedAt', to_char(now() at time zone 'utc', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'))
where phase = 'registered' and not status ? 'wipe' and spec->'tinkerbell' is not null and (
  lower(spec #>> '{tinkerbell,spec,metadata,state}') in ('provisioned', 'in_use', 'active')
  or lower(spec #>> '{tinkerbell,spec,metadata,instance,state}') in ('provisioned', 'in_use', 'active')
  or spec #>> '{tinkerbell,metadata,annotations,v1alpha1.tinkerbell.org/provisioned}' = 'true'
  or labels->>'v1alpha1.tinkerbell.org/ownerName' <> '');
