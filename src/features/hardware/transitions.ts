import { isDeepStrictEqual } from 'node:util';
import { asStored, idsOf, mapValues } from '../../contract/schema/collections.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import type { Labels } from '../../contract/schema/record.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { ifReadable } from '../../platform/db/sealing.ts';
import { addEvents, type NewEvent } from '../../platform/records/events.ts';
import { recordReplacedSecrets } from '../../platform/records/history.ts';
import { maskSpec } from '../../platform/records/private.ts';
import { claimIdentifiers } from './identifiers.ts';
import { decisionsOf, type Observed, observe } from './observations.ts';
import type { Decisions, HardwareRow } from './store.ts';

/** A change to a machine, and its event. In `spec` and `status` an undefined field is removed. */
export interface Transition {
  type: string;
  message: string;
  name?: string;
  labels?: Labels;
  spec?: Partial<HardwareSpec>;
  status?: Partial<Decisions>;
  /** Observations that the change makes out of date. */
  observed?: Observed;
  secrets?: HardwareRow['secrets'];
}

export function afterTransition(row: HardwareRow, transition: Transition): HardwareRow {
  const { name = row.name, labels = row.labels } = transition;
  const spec = asStored({ ...row.spec, ...transition.spec });
  const secrets = transition.secrets ? asStored({ ...row.secrets, ...transition.secrets }) : row.secrets;
  const same = isDeepStrictEqual([name, labels, spec, secrets], [row.name, row.labels, row.spec, row.secrets]);
  const observed = mapValues(transition.observed ?? {}, (value) => value ?? undefined);
  const status = asStored({ ...row.status, ...transition.status, ...observed });
  return { ...row, name, labels, spec, secrets, status, revision: row.revision + (same ? 0 : 1) };
}

/** Stores the transitions of machines that the caller has locked, in a few statements. Returns the new rows. */
export async function storeTransitions(
  tx: Transaction,
  transitions: [HardwareRow, Transition][],
): Promise<HardwareRow[]> {
  if (transitions.length === 0) return [];
  const rows: HardwareRow[] = [];
  const columns: object[] = [];
  const events: NewEvent[] = [];
  const observed: [string, Observed][] = [];
  const passwords: Parameters<typeof recordReplacedSecrets>[1] = [];
  for (const [old, transition] of transitions) {
    const revealed = afterTransition(old, transition);
    const row = { ...revealed, ...maskSpec('Hardware', revealed) };
    const { id, name, labels, revision, spec } = row;
    rows.push(row);
    columns.push({ id, name, labels, revision, spec, status: decisionsOf(row.status), secrets: tx.seal(row.secrets) });
    events.push({ kind: 'Hardware', recordId: id, name, type: transition.type, message: transition.message });
    if (transition.observed) observed.push([id, transition.observed]);
    const after = transition.secrets?.bmcPassword;
    const before = after && ifReadable(() => old.secrets.bmcPassword);
    if (before) passwords.push({ id, field: 'bmc.password', before, after });
    tx.notify('Hardware', id);
  }
  await tx.query(
    `update hardware h set (name, labels, revision, spec, status, secrets, updated_at) =
       (m.name, m.labels, m.revision, m.spec, m.status, m.secrets, now())
     from json_to_recordset($1) as m (id uuid, name text, labels jsonb, revision int, spec json, status jsonb, secrets json)
     where h.id = m.id and h.id = any($2)`,
    [JSON.stringify(columns), idsOf(rows)],
  );
  await addEvents(tx, events);
  await observe(tx, observed);
  await recordReplacedSecrets(tx, passwords);
  const rewired = rows.filter((_, index) => transitions[index]?.[1].spec?.interfaces);
  if (rewired.length > 0)
    await tx.query('delete from hardware_identifiers where hardware_id = any($1)', [idsOf(rewired)]);
  for (const row of rewired) await claimIdentifiers(tx, row);
  return rows;
}

export function transitionEach(
  tx: Transaction,
  rows: HardwareRow[],
  transitionOf: (row: HardwareRow) => Transition,
): Promise<HardwareRow[]> {
  const transitions = rows.map((row): [HardwareRow, Transition] => [row, transitionOf(row)]);
  return storeTransitions(tx, transitions);
}

export async function storeTransition(tx: Transaction, row: HardwareRow, transition: Transition): Promise<HardwareRow> {
  return (await storeTransitions(tx, [[row, transition]]))[0] as HardwareRow;
}

/** Sets fields of a machine's status where that needs no event; null removes one. The caller has locked the machine. */
export async function patchStatus(
  tx: Transaction,
  id: string,
  fields: { [Field in keyof Decisions]?: Decisions[Field] | null },
): Promise<void> {
  const changed = await tx.query(
    `update hardware set status = jsonb_strip_nulls(status || $2), updated_at = now()
     where id = $1 and status <> jsonb_strip_nulls(status || $2) returning id`,
    [id, JSON.stringify(fields)],
  );
  if (changed.length > 0) tx.notify('Hardware', id);
}

/** For the locked machines in `ids`: sets the mark on those in `switchingOff`, and clears it on the others. */
export async function markSwitchingOff(tx: Transaction, ids: string[], switchingOff: string[]): Promise<void> {
  await tx.query(
    'update hardware set switching_off = not switching_off, updated_at = now() where id = any($1) and switching_off <> (id = any($2))',
    [ids, switchingOff],
  );
}
