import type { Hello } from '../../contract/protocol/wire.ts';
import { normalizeIp } from '../../contract/schema/addresses.ts';
import type { Inventory } from '../../contract/schema/inventory.ts';
import { transactionBatcher } from '../../platform/db/batches.ts';
import { type Database, prepared, type Transaction } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { Batcher } from '../../platform/system/batcher.ts';
import { lockHardware, OBSERVED_TOPIC, type Observations, observe } from '../hardware/index.ts';
import type { ReplicaAddresses } from './peers.ts';
import { storable, storableList } from './storable.ts';

export interface Arrival {
  hardwareId: string;
  streamId: string;
  hello: Hello;
}

export interface Departure {
  hardwareId: string;
  streamId: string;
  silentMs: number;
}

/** The machine's name, or why its agent is turned away. */
export type Admittance = { name: string } | 'unknown' | 'replaced';

// The select sees the table as it was before the insert.
const BEAT = prepared(`
  with beat as (
    insert into servers (id, whereabouts) values ($1, $2) on conflict (id) do update set whereabouts = $2, seen_at = now()
  ) select id, whereabouts from servers order by id`);

function observedIn({ inventory }: Hello, earlier: Inventory['nics'] | undefined): Observations {
  if (!inventory) return {};
  const { arch, firmware, cpuModel, cpuThreads, cpuCores, memory, disks, nics, system, bmc } = inventory;
  // The agent listens for its switches only at discovery.
  const cabled = nics.map((nic) => {
    const heard = nic.switch ? nic : earlier?.find(({ mac }) => mac === nic.mac);
    return { ...nic, switch: heard?.switch, port: heard?.port };
  });
  return {
    firmware: firmware === 'uefi' || firmware === 'bios' ? firmware : undefined,
    inventory: {
      arch: storable(arch),
      cpuModel: storable(cpuModel),
      cpuThreads,
      memory,
      disks: storableList(disks),
      nics: storableList(cabled),
      cpuCores,
      system: system && storableList([system])[0],
      bmc: bmc && normalizeIp(bmc.address) ? storableList([bmc])[0] : undefined,
    },
  };
}

interface Boots {
  hardware_id: string;
  boot_id: string;
  past_boot_ids: string[];
}

async function arrive(tx: Transaction, serverId: string, arrivals: Arrival[]): Promise<Admittance[]> {
  const ids = arrivals.map(({ hardwareId }) => hardwareId);
  // The lock makes two boots of one machine arrive one after the other.
  const rows = await lockHardware(tx, ids);
  const known = await tx.query<Boots>(
    'select hardware_id, boot_id, past_boot_ids from agents where hardware_id = any($1)',
    [ids],
  );
  const bootsOf = new Map(known.map((each) => [each.hardware_id, each]));
  const machines = new Map(
    rows.map(({ id, name, status }) => [id, { name, nics: status.inventory?.nics, ...bootsOf.get(id) }]),
  );
  const agents = new Map<string, object>();
  const boots = new Map<string, { id: string; name: string; version: string; observed: Observations }>();
  const admittances = arrivals.map(({ hardwareId: id, streamId, hello }): Admittance => {
    const machine = machines.get(id);
    if (!machine) return 'unknown';
    if (machine.past_boot_ids?.includes(hello.bootId)) return 'replaced';
    const version = storable(hello.version);
    if (machine.boot_id !== hello.bootId) {
      machine.past_boot_ids = [...(machine.past_boot_ids ?? []), ...(machine.boot_id ? [machine.boot_id] : [])].slice(
        -8,
      );
      machine.boot_id = hello.bootId;
      boots.set(id, { id, name: machine.name, version, observed: observedIn(hello, machine.nics) });
    }
    agents.set(id, {
      hardware_id: id,
      boot_id: hello.bootId,
      past_boot_ids: machine.past_boot_ids,
      version,
      stream_id: streamId,
    });
    tx.notify(OBSERVED_TOPIC, id);
    return { name: machine.name };
  });
  await tx.query(
    `insert into agents (hardware_id, boot_id, past_boot_ids, version, stream_id, server_id)
     select hardware_id, boot_id, past_boot_ids, version, stream_id, $2 from json_populate_recordset(null::agents, $1)
     on conflict (hardware_id) do update set (boot_id, past_boot_ids, version, stream_id, server_id, since) =
       (excluded.boot_id, excluded.past_boot_ids, excluded.version, excluded.stream_id, excluded.server_id, now())`,
    [JSON.stringify([...agents.values()]), serverId],
  );
  if (boots.size === 0) return admittances;
  await observe(
    tx,
    [...boots].map(([id, { observed }]) => [id, observed]),
  );
  const events = [...boots.values()].map(({ id, name, version }) => ({
    kind: 'Hardware',
    recordId: id,
    name,
    type: 'agent-started',
    message: `agent ${version} connected`,
  }));
  await addEvents(tx, events);
  return admittances;
}

async function depart(tx: Transaction, departures: Departure[]): Promise<undefined[]> {
  await tx.query(
    `update agents g set server_id = null, stream_id = null, since = now() - d."silentMs" * interval '1 ms'
     from json_to_recordset($1) as d ("hardwareId" uuid, "streamId" uuid, "silentMs" float8)
     where g.hardware_id = d."hardwareId" and g.stream_id = d."streamId" and g.hardware_id = any($2)`,
    [JSON.stringify(departures), departures.map(({ hardwareId }) => hardwareId)],
  );
  for (const { hardwareId } of departures) tx.notify(OBSERVED_TOPIC, hardwareId);
  return [];
}

/** Records which agents are connected to which replica. Heartbeats never reach the database. */
export class Presence {
  private readonly arrivals: Batcher<Arrival, Admittance>;
  private readonly departures: Batcher<Departure, undefined>;
  private unrecorded: Departure[] = [];

  constructor(
    private readonly db: Database,
    private readonly serverId: string,
  ) {
    this.arrivals = transactionBatcher(db, 1, (tx, items) => arrive(tx, serverId, items));
    this.departures = transactionBatcher(db, 1, depart);
  }

  arrived(arrival: Arrival): Promise<Admittance> {
    return this.arrivals.add(arrival);
  }

  departed(departure: Departure): void {
    this.departures.add(departure).catch(() => this.unrecorded.push(departure));
  }

  /** Says that this replica is alive, and where. `known` is false if it is new, or was given up for dead. */
  async beat(own: ReplicaAddresses): Promise<{ known: boolean; others: ReplicaAddresses[] }> {
    for (const departure of this.unrecorded.splice(0)) this.departed(departure);
    const rows = await this.db.query<{ id: string; whereabouts: ReplicaAddresses }>(BEAT, [this.serverId, own]);
    const others = rows.filter(({ id }) => id !== this.serverId).map(({ whereabouts }) => whereabouts);
    return { known: others.length < rows.length, others };
  }

  /** Marks as gone the agents of replicas that have not beaten for `deadMs`. */
  async removeDeadReplicas(deadMs: number): Promise<void> {
    const buried = await this.remove("seen_at < now() - $1 * interval '1 ms'", deadMs);
    // A replica may have died between a commit and its hint.
    if (buried) this.db.notifications.publishGap();
  }

  async leave(): Promise<void> {
    await Promise.all([this.arrivals.idle(), this.departures.idle()]);
    if (await this.remove('id = $1', this.serverId)) this.db.notifications.publishGap();
  }

  private async remove(condition: string, value: unknown): Promise<boolean> {
    const [row] = await this.db.query<{ any: boolean }>(
      `with gone as (delete from servers where ${condition} returning id),
         orphans as (update agents set server_id = null, stream_id = null, since = now()
                     where exists (select from gone) and server_id in (select id from gone))
       select exists (select from gone) as any`,
      [value],
    );
    return Boolean(row?.any);
  }
}
