import { isAgentless } from '../../contract/schema/boot-files.ts';
import { type HardwareSpec, type HardwareStatus, macsOf, staticAddress } from '../../contract/schema/hardware.ts';
import type { MachineSummary } from '../../contract/schema/overview.ts';
import { wipeCaveat } from '../../contract/schema/wipes.ts';
import type { Queryable } from '../../platform/db/database.ts';

/** Whether the wipe's stored result alone does not tell how clean the machine is. */
const NEEDS_DISKS = `status ? 'erasures' and
  (status->'wipe'->'result' is null or i.disks @? '$[*] ? (@.removable == true)')`;

// An inventory is kilobytes, so PostgreSQL takes out the few values that a table shows.
const MACHINES = `
  select id, name, labels, phase, spec, case when $2::text is not null then json_strip_nulls(json_build_object(
    'claim', s.claim, 'installed', s.installed)) else '{}' end as use, json_strip_nulls(json_build_object(
    'project', project, 'address', o.address, 'claim', s.claim->'name', 'installed', s.installed->'template',
    'held', nullif(s."heldAt" is not null, false),
    'adopted', nullif(s."adoptedAt" is not null, false),
    'product', i.system->'product', 'serial', i.system->'serial', 'cpuThreads', i."cpuThreads", 'memory', i.memory,
    'disks', jsonb_path_query_array(i.disks, '$[*] ? (@.removable == false).size'))) as details,
    case when phase in ('wiping', 'available', 'retired', 'registered') then json_strip_nulls(json_build_object(
      'wipe', (status->'wipe') - 'disks', 'unwiped', status->'unwiped', 'usedSince', status->'usedSince',
      'erasures', case when ${NEEDS_DISKS} then status->'erasures' end,
      'inventory', case when ${NEEDS_DISKS} and i.disks is not null then json_build_object('disks', i.disks) end)) end as wiping
  from hardware left join observations on hardware_id = id
    left join jsonb_to_record(observed) as o (address text, inventory jsonb) on true,
    jsonb_to_record(status) as s ("heldAt" text, "adoptedAt" text, claim jsonb, installed jsonb),
    jsonb_to_record(o.inventory) as i (system jsonb, "cpuThreads" jsonb, memory jsonb, disks jsonb)
  where ($1::uuid[] is null or id = any($1)) and ($2::text is null or project = $2) order by name`;

type Use = Pick<HardwareStatus, 'claim' | 'installed'>;

type SummaryRow = Pick<MachineSummary, 'id' | 'name' | 'labels' | 'phase'> & {
  spec: HardwareSpec;
  /** Only for a project, whose view depends on it. */
  use: Use;
  details: Partial<MachineSummary>;
  /** Includes each disk's erasure only if an earlier version wiped the machine and stored no result. */
  wiping: Omit<Parameters<typeof wipeCaveat>[0], 'phase'> | null;
};

/** What a table of machines shows from their records. Of the machines with these ids, or of all that the scope holds. */
export async function summarizeHardware(
  db: Queryable,
  ids?: string[],
): Promise<{ spec: HardwareSpec; use: Use; summary: MachineSummary }[]> {
  const rows = await db.query<SummaryRow>(MACHINES, [ids, db.scope.project]);
  return rows.map(({ id, name, labels, phase, spec, use, details, wiping }) => ({
    spec,
    use,
    summary: {
      id,
      name,
      labels,
      phase,
      ...details,
      macs: macsOf(spec),
      address: staticAddress(spec) ?? details.address,
      protected: spec.protected,
      cordoned: spec.cordoned,
      agentless: isAgentless(spec) || undefined,
      bmc: spec.bmc && true,
      wipeCaveat: wiping ? wipeCaveat({ ...wiping, phase }) : undefined,
    },
  }));
}
