-- A machine that was imported earlier with Tinkerbell's tftp_server_name and boot_file_name is left as it is. The file
-- may be an installer, so DHCP offers it only once somebody applies that Hardware again.

alter table hardware drop blockers;
alter table hardware
  -- The same flags as availabilityOf in src/features/hardware/availability.ts; a test checks that they agree.
  add blockers text[] not null generated always as (array_remove(array[
    case when spec->>'protected' = 'true' then 'protected' end,
    case when spec->>'cordoned' = 'true' then 'cordoned' end,
    case when status ? 'heldAt' then 'held' end,
    case when status ? 'claim' then 'claimed' end,
    case when status ? 'check' then 'checking' end,
    case when switching_off then 'switchingOff' end,
    case
      when spec->'netboot'->'bootFiles' is null or spec->'netboot'->>'bootFilesStartAgent' = 'true' then null
      when jsonb_path_exists((spec->'netboot')::jsonb, '$.bootFiles[*] ? (!exists(@.mac))')
        or jsonb_path_query_array((spec->'netboot')::jsonb, '$.bootFiles[*].mac')
          @> jsonb_path_query_array((spec->'interfaces')::jsonb, '$[*].mac') then 'agentless'
    end
  ], null)) stored;
create index on hardware (name) where 'held' = any(blockers);
