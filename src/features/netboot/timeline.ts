import type { Sighting, Stage, TimelineEntry } from '../../contract/schema/explain.ts';
import { type Database, prepared, type Queryable } from '../../platform/db/database.ts';
import { hardwareNames } from '../hardware/index.ts';
import type { BootRefusal } from './decision.ts';

export const RETENTION = { perMachineMac: 100, unknown: 5000, days: 30 };
const MAX_WAITING = { known: 50_000, unknown: 500 };

export type BootOutcome =
  | BootRefusal
  // power
  | 'power-failed'
  // dhcp
  | 'loader-offered'
  | 'u-boot-offered'
  | 'loader-accepted'
  | 'url-accepted'
  | 'script-offered'
  | 'own-file-offered'
  | 'own-file-accepted'
  | 'own-file-unreachable'
  | 'address-offered'
  | 'address-leased'
  | 'released'
  | 'site-lease'
  | 'not-netbooting'
  | 'unsupported-client'
  | 'pool-full'
  | 'address-in-use'
  | 'refused'
  | 'declined'
  | 'other-server'
  | 'unknown-relay'
  | 'malformed'
  // boot-file and kernel
  | 'sent'
  | 'signed-sent'
  | 'iso-read'
  | 'loaded'
  | 'interrupted'
  | 'no-such-file'
  | 'not-wanted'
  | 'not-started'
  // script
  | 'agent'
  | 'disk'
  | 'custom'
  // agent
  | 'credential-refused'
  | 'identity-refused'
  // any stage
  | 'no-network'
  | 'not-answered';

export type AddNote = (outcome: BootOutcome, message: string) => void;

interface Note {
  mac: string;
  /** Whether a Hardware record has the MAC. All unknown MACs share one limit. */
  known: boolean;
  stage: Stage;
  outcome: BootOutcome;
  message: string;
  network?: string;
  relay?: string;
  /** By default now. */
  at?: number;
}

const INSERT = prepared(`
  insert into boot_timeline (mac, known, at, stage, outcome, message, network, relay)
  select mac, known, to_timestamp(at / 1000), stage, outcome, message, network, relay from json_to_recordset($1)
    as n (mac text, known boolean, at float8, stage text, outcome text, message text, network text, relay text)`);

const TRIM_UNKNOWN = `
  delete from boot_timeline where not known
    and id <= (select id from boot_timeline where not known order by id desc offset ${RETENTION.unknown} limit 1)`;

const TRIM_KNOWN = `
  delete from boot_timeline t using unnest($1::text[]) as m,
    lateral (select id from boot_timeline where mac = m order by id desc offset ${RETENTION.perMachineMac} limit 1) as cut
  where t.mac = m and t.id <= cut.id`;

// Ids rise with time, so only the oldest notes are read.
const EXPIRY_BATCH = 1000;
const EXPIRE = `
  delete from boot_timeline where id = any(array(select id from boot_timeline order by id limit ${EXPIRY_BATCH}))
    and at < now() - interval '${RETENTION.days} days' returning 1`;

const COLUMNS = 't.at, t.stage, t.outcome, t.message, t.mac, t.network, t.relay';

/** Text from a packet, made safe to store and to print on a terminal. */
export function quoted(text: string): string {
  return `"${text.slice(0, 120).replace(/[^ -~]/g, '?')}"`;
}

/** Any host may request a machine's path, so each note names the caller's address, unless it does so already. */
export function withCaller(message: string, from: string): string {
  const isNamed = message.endsWith(` to ${from}`) || message.includes(`came from ${from},`);
  return isNamed ? message : `${message} (asked from ${from})`;
}

/** Collects notes and stores them in batches, so that no reply waits for the database. */
export class Timeline {
  private notes: Note[] = [];
  private waiting = { known: 0, unknown: 0 };
  private readonly untrimmed = new Set<string>();
  private flushing: Promise<void> = Promise.resolve();

  constructor(private readonly db: Database) {}

  note(note: Note): void {
    const group = note.known ? 'known' : 'unknown';
    if (this.waiting[group]++ < MAX_WAITING[group]) this.notes.push({ ...note, at: note.at ?? Date.now() });
  }

  /** Resolves once all that was noted so far is stored. */
  flush(): Promise<void> {
    const store = (): Promise<void> => this.store();
    this.flushing = this.flushing.then(store, store);
    return this.flushing;
  }

  private async store(): Promise<void> {
    const { notes, waiting } = this;
    if (notes.length === 0) return;
    this.notes = [];
    this.waiting = { known: 0, unknown: 0 };
    await this.db.query(INSERT, [JSON.stringify(notes)]);
    if (waiting.unknown > 0) await this.db.query(TRIM_UNKNOWN);
    // A machine that sends requests without pause is trimmed at once, because the periodic trim would fall behind.
    const counts = new Map<string, number>();
    for (const { mac, known } of notes) if (known) counts.set(mac, (counts.get(mac) ?? 0) + 1);
    for (const mac of counts.keys()) this.untrimmed.add(mac);
    const noisy = [...counts].filter(([, count]) => count > 20).map(([mac]) => mac);
    if (noisy.length > 0) await this.db.query(TRIM_KNOWN, [noisy]);
  }

  async trim(): Promise<void> {
    const macs = [...this.untrimmed];
    this.untrimmed.clear();
    if (macs.length > 0) await this.db.query(TRIM_KNOWN, [macs]);
  }

  /** Removes the notes of MACs that no longer send requests, such as those of deleted machines. */
  async expire(): Promise<void> {
    while ((await this.db.query(EXPIRE)).length > EXPIRY_BATCH / 2);
  }
}

type EntryRow = Record<string, unknown> & { at: Date };

function present<Entry>(row: EntryRow): Entry {
  const fields = Object.entries({ ...row, at: row.at.toISOString() });
  return Object.fromEntries(fields.filter(([, value]) => value !== null)) as Entry;
}

/** Oldest first. */
export async function notesOf(db: Queryable, macs: string[]): Promise<TimelineEntry[]> {
  const sql = `select ${COLUMNS} from boot_timeline t where mac = any($1) order by at desc, id desc limit $2`;
  return (await db.query<EntryRow>(sql, [macs, RETENTION.perMachineMac])).reverse().map(present<TimelineEntry>);
}

/** Up to three MACs that no record has, and that have asked to netboot since this time. */
export async function unknownMacsSince(db: Queryable, since: Date): Promise<string[]> {
  const sql = `select mac from boot_timeline where not known and outcome = 'unknown-machine' and at >= $1
    and not exists (select from hardware_identifiers where value = mac) group by mac order by max(id) desc limit 3`;
  return (await db.query<{ mac: string }>(sql, [since])).map(({ mac }) => mac);
}

/** The latest note of each MAC, newest first. `offset 0` makes the planner go back from the newest, and stop early. */
export async function listSightings(
  db: Queryable,
  { network, unknown = false, limit }: { network?: string; unknown?: boolean; limit: number },
): Promise<Sighting[]> {
  const rows = await db.query<EntryRow & { hardwareId: string | null }>(
    `select ${COLUMNS}, i.hardware_id as "hardwareId"
     from boot_timeline t left join lateral (select hardware_id from hardware_identifiers where value = t.mac offset 0) i on true
     where ($1::text is null or network = $1) and (not $2 or not known and i.hardware_id is null)
       and not exists (select from boot_timeline where mac = t.mac and id > t.id and ($1::text is null or network = $1) offset 0)
     order by t.id desc limit $3`,
    [network, unknown, limit],
  );
  const ids = rows.map(({ hardwareId }) => hardwareId);
  const names = await hardwareNames(db, ids);
  return rows.map(({ hardwareId, ...row }) => present<Sighting>({ ...row, hardware: names.get(hardwareId ?? '') }));
}
