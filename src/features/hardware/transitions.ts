import { isDeepStrictEqual } from 'node:util';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import type { Labels } from '../../contract/schema/record.ts';
import { asStored } from '../../contract/schema/stored.ts';
import { mapValues } from '../../contract/schema/validate.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { ifReadable } from '../../platform/db/sealing.ts';
import { addEvents } from '../../platform/records/events.ts';
import { rememberReplaced } from '../../platform/records/memory.ts';
import { conceal } from '../../platform/records/private.ts';
import { claimIdentifiers } from './identifiers.ts';
import { decisionsOf, type Observed, observe } from './observations.ts';
import type { Decisions, HardwareRow } from './store.ts';

/** A change to a machine, and the event that tells of it. In `spec` and `status` an undefined field is removed. */
export interface Transition {
  type: string;
  message: string;
  name?: string;
  labels?: Labels;
  spec?: Partial<HardwareSpec>;
  status?: Partial<Decisions>;
  /** Observations that the change makes untrue. */
  observed?: Observed;
  secrets?: HardwareRow['secrets'];
}

export function afterTransition(
  row: HardwareRow,
  { name = row.name, labels = row.labels, ...transition }: Transition,
): HardwareRow {
  const spec = asStored({ ...row.spec, ...transition.spec });
  const secrets = transition.secrets ? asStored({ ...row.secrets, ...transition.secrets }) : row.secrets;
  const same = isDeepStrictEqual([name, labels, spec, secrets], [row.name, row.labels, row.spec, row.secrets]);
  const status = asStored({
    ...row.status,
    ...transition.status,
    ...mapValues(transition.observed ?? {}, (value) => value ?? undefined),
  });
  return { ...row, name, labels, spec, secrets, status, revision: row.revision + (same ? 0 : 1) };
}

/** Stores the transitions of machines that the caller has locked, in a few statements, and gives the rows as they are now. */
export async function storeTransitions(
  tx: Transaction,
  transitions: [HardwareRow, Transition][],
): Promise<HardwareRow[]> {
  if (transitions.length === 0) return [];

  const rows = transitions
    .map(([row, transition]) => afterTransition(row, transition))
    .map((row) => ({ ...row, ...conceal('Hardware', row) }));
  await tx.query(
    `update hardware h set (name, labels, revision, spec, status, secrets, updated_at) =
       (m.name, m.labels, m.revision, m.spec, m.status, m.secrets, now())
     from json_to_recordset($1) as m (id uuid, name text, labels jsonb, revision int, spec json, status jsonb, secrets json)
     where h.id = m.id and h.id = any($2)`,
    [
      JSON.stringify(rows.map((row) => ({ ...row, status: decisionsOf(row.status), secrets: tx.seal(row.secrets) }))),
      rows.map(({ id }) => id),
    ],
  );
  await addEvents(
    tx,
    transitions.map(([row, { name = row.name, type, message }]) => ({
      kind: 'Hardware',
      recordId: row.id,
      name,
      type,
      message,
    })),
  );
  await observe(
    tx,
    transitions.flatMap(([{ id }, { observed }]): [string, Observed][] => (observed ? [[id, observed]] : [])),
  );
  await rememberReplaced(
    tx,
    transitions.flatMap(([{ id, secrets }, transition]) => {
      const after = transition.secrets?.bmcPassword;
      const before = after && ifReadable(() => secrets.bmcPassword);
      return before ? { id, field: 'bmc.password', before, after } : [];
    }),
  );
  const rewired = rows.filter((_, index) => transitions[index]?.[1].spec?.interfaces);
  if (rewired.length > 0)
    await tx.query('delete from hardware_identifiers where hardware_id = any($1)', [rewired.map(({ id }) => id)]);
  for (const row of rewired) await claimIdentifiers(tx, row);
  for (const { id } of rows) tx.notify('Hardware', id);
  return rows;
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

/** Of these locked machines, marks those in `switchingOff` and no others. */
export async function markSwitchingOff(tx: Transaction, ids: string[], switchingOff: string[]): Promise<void> {
  await tx.query(
    'update hardware set switching_off = not switching_off, updated_at = now() where id = any($1) and switching_off <> (id = any($2))',
    [ids, switchingOff],
  );
}
