import { type HardwareSpec, macsOf, staticAddress } from '../../contract/schema/hardware.ts';
import type { MachineSummary, WorkSummary } from '../../contract/schema/overview.ts';
import { wipeCaveat } from '../../contract/schema/wipes.ts';
import type { WorkflowStatus } from '../../contract/schema/workflow.ts';
import type { Queryable } from '../../platform/db/database.ts';
import type { Row } from '../../platform/records/kind.ts';
import { liveStatuses } from '../workflows/live-status.ts';

/** Whether the wipe's stored result alone does not tell how clean the machine is. */
const NEEDS_DISKS = `status ? 'erasures' and
  (status->'wipe'->'result' is null or i.disks @? '$[*] ? (@.removable == true)')`;

// An inventory is kilobytes, so PostgreSQL takes out the few values that a table shows.
const MACHINES = `
  select id, name, labels, phase, spec, json_strip_nulls(json_build_object(
    'address', s.address, 'claim', s.claim->'name', 'installed', s.installed->'template',
    'held', nullif(s."heldAt" is not null, false),
    'adopted', nullif(s."adoptedAt" is not null, false),
    'connected', nullif(g.stream_id is not null, false), 'power', p.state, 'bmcTrouble', p.trouble,
    'powerFailure', p.failure,
    'product', i.system->'product', 'serial', i.system->'serial', 'cpuThreads', i."cpuThreads", 'memory', i.memory,
    'disks', jsonb_path_query_array(i.disks, '$[*] ? (@.removable == false).size'))) as facts,
    case when phase in ('wiping', 'available', 'retired', 'registered') then json_strip_nulls(json_build_object(
      'wipe', (status->'wipe') - 'disks', 'unwiped', status->'unwiped', 'usedSince', status->'usedSince',
      'erasures', case when ${NEEDS_DISKS} then status->'erasures' end,
      'inventory', case when ${NEEDS_DISKS} and i.disks is not null then json_build_object('disks', i.disks) end)) end as wiping
  from hardware h left join agents g on g.hardware_id = h.id
    left join power p on p.hardware_id = h.id and p.address = spec->'bmc'->>'address',
    jsonb_to_record(status) as s (address text, "heldAt" text, "adoptedAt" text, claim jsonb, installed jsonb, inventory jsonb),
    jsonb_to_record(s.inventory) as i (system jsonb, "cpuThreads" jsonb, memory jsonb, disks jsonb)
  where $1::uuid[] is null or id = any($1) order by name`;

/** Unfinished workflows come last, so that they win. */
const WORK = `
  select id, name, status, machine from workflows w, unnest(hardware_ids) machine
  where state in ('failed', 'timeout') and ($1::uuid[] is null or hardware_ids && $1)
    and w.seq = (select max(seq + 0) from workflows where hardware_ids @> array[machine])
  union all
  select id, name, status, hardware_id from assignments join workflows on id = workflow_id
  where $1::uuid[] is null or hardware_id = any($1)`;

type MachineRow = Pick<MachineSummary, 'id' | 'name' | 'labels' | 'phase'> & {
  spec: HardwareSpec;
  facts: Partial<MachineSummary>;
  /** With the disks' own records only for a wipe by an earlier version, which stored no result. */
  wiping: Omit<Parameters<typeof wipeCaveat>[0], 'phase'> | null;
};
type WorkRow = Row<unknown, WorkflowStatus> & { machine: string };

function summarizeWork(name: string, status: WorkflowStatus): WorkSummary {
  const { state, message, template, actions, awaitingConfirmation } = status;
  const planned = actions.filter(({ cleanup }) => !cleanup);
  const running = actions.find((action) => action.state === 'running');
  const { bytes = 0, totalBytes } = running?.attempts.at(-1)?.progress ?? {};
  const passed = planned.filter((action) => action.state === 'success').length;
  const done = (passed + (totalBytes ? Math.min(1, bytes / totalBytes) : 0)) / planned.length;
  const awaitsConfirmation = awaitingConfirmation && true;
  return { name, template: template.name, state, message, action: running?.name, awaitsConfirmation, done };
}

export interface Summaries {
  machines: MachineSummary[];
  /** The id of the workflow in each machine's `work`, by the machine's id. */
  workflows: Map<string, string>;
}

/** Of the machines with these ids, or of all. */
export async function summarizeMachines(db: Queryable, ids?: string[]): Promise<Summaries> {
  const [rows, workRows] = await Promise.all([db.query<MachineRow>(MACHINES, [ids]), db.query<WorkRow>(WORK, [ids])]);
  const statuses = workRows.length > 0 ? await liveStatuses(db, workRows) : [];
  const work = new Map(
    workRows.map(({ machine, name, status }, index) => [machine, summarizeWork(name, statuses[index] ?? status)]),
  );
  const machines = rows.map(({ id, name, labels, phase, spec, facts, wiping }) => ({
    id,
    name,
    labels,
    phase,
    ...facts,
    macs: macsOf(spec),
    address: staticAddress(spec) ?? facts.address,
    protected: spec.protected,
    cordoned: spec.cordoned,
    bmc: spec.bmc && true,
    wipeCaveat: wiping ? wipeCaveat({ ...wiping, phase }) : undefined,
    work: work.get(id),
  }));
  return { machines, workflows: new Map(workRows.map(({ machine, id }) => [machine, id])) };
}
