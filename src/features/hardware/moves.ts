import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { fixedDisks } from '../../contract/schema/inventory.ts';
import { phaseOf, type Wipe } from '../../contract/schema/lifecycle.ts';
import type { Labels } from '../../contract/schema/record.ts';
import { asStored } from '../../contract/schema/stored.ts';
import { disksNotAmong, isHandover } from '../../contract/schema/wipes.ts';
import type { Queryable, Transaction } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import { ROW_COLUMNS } from '../../platform/records/kind.ts';
import { rememberReplaced } from '../../platform/records/memory.ts';
import { conceal } from '../../platform/records/private.ts';
import { ifReadable } from '../../platform/records/readable.ts';
import { refuseBadInterfaces } from '../networks/interfaces/rule.ts';
import { claimIdentifiers } from './identifiers.ts';
import type { HardwareRow, StoredStatus } from './kind.ts';

/** A change to a machine, and the event that tells of it. In `spec` and `status` an undefined field is removed. */
export interface Transition {
  type: string;
  message: string;
  name?: string;
  labels?: Labels;
  spec?: Partial<HardwareSpec>;
  status?: Partial<StoredStatus>;
  secrets?: HardwareRow['secrets'];
}

/** Locks them until the transaction ends, in the order of their ids, as everything that locks several must. */
export function lockHardware(tx: Queryable, ids: string[]): Promise<HardwareRow[]> {
  return tx.query(`select ${ROW_COLUMNS} from hardware where id = any($1) order by id for no key update`, [ids]);
}

export function afterTransition(
  row: HardwareRow,
  { name = row.name, labels = row.labels, ...move }: Transition,
): HardwareRow {
  const spec = asStored({ ...row.spec, ...move.spec });
  const secrets = move.secrets ? asStored({ ...row.secrets, ...move.secrets }) : row.secrets;
  const same = isDeepStrictEqual([name, labels, spec, secrets], [row.name, row.labels, row.spec, row.secrets]);
  const status = asStored({ ...row.status, ...move.status });
  return { ...row, name, labels, spec, secrets, status, revision: row.revision + (same ? 0 : 1) };
}

/** Stores the moves of machines that the caller has locked, in two statements, and gives the rows as they are now. */
export async function storeTransitions(tx: Transaction, moves: [HardwareRow, Transition][]): Promise<HardwareRow[]> {
  if (moves.length === 0) return [];
  await refuseBadInterfaces(tx, moves);
  const rows = moves
    .map(([row, move]) => afterTransition(row, move))
    .map((row) => ({ ...row, ...conceal('Hardware', row) }));
  await tx.query(
    `update hardware h set (name, labels, revision, spec, status, secrets, updated_at) =
       (m.name, m.labels, m.revision, m.spec, m.status, m.secrets, now())
     from json_to_recordset($1) as m (id uuid, name text, labels jsonb, revision int, spec json, status jsonb, secrets json)
     where h.id = m.id and h.id = any($2)`,
    [JSON.stringify(rows.map((row) => ({ ...row, secrets: tx.seal(row.secrets) }))), rows.map(({ id }) => id)],
  );
  await addEvents(
    tx,
    moves.map(([row, { name = row.name, type, message }]) => ({
      kind: 'Hardware',
      recordId: row.id,
      name,
      type,
      message,
    })),
  );
  await rememberReplaced(
    tx,
    moves.flatMap(([{ id, secrets }, move]) => {
      const after = move.secrets?.bmcPassword;
      const before = after && ifReadable(() => secrets.bmcPassword);
      return before ? { id, field: 'bmc.password', before, after } : [];
    }),
  );
  const rewired = rows.filter((_, index) => moves[index]?.[1].spec?.interfaces);
  if (rewired.length > 0)
    await tx.query('delete from hardware_identifiers where hardware_id = any($1)', [rewired.map(({ id }) => id)]);
  for (const row of rewired) await claimIdentifiers(tx, row);
  for (const { id } of rows) tx.changed('Hardware', id);
  return rows;
}

export async function storeTransition(tx: Transaction, row: HardwareRow, move: Transition): Promise<HardwareRow> {
  return (await storeTransitions(tx, [[row, move]]))[0] as HardwareRow;
}

/** The disks that a wipe must account for. A wipe that failed may know of some that the inventory has lost since. */
function expectedDisks({ inventory, wipe, erasures = [] }: StoredStatus): Wipe['disks'] {
  const present = inventory ? fixedDisks(inventory).map(({ device, serial, wwn }) => ({ device, serial, wwn })) : [];
  const reported = erasures.filter(({ error }) => error);
  const earlier = wipe?.state === 'done' ? [] : disksNotAmong(disksNotAmong(wipe?.disks ?? [], present), reported);
  return present.length + earlier.length > 0 ? [...present, ...earlier] : undefined;
}

/** The status of a machine that nobody uses any more and that the reconciler is to wipe, by default in full. */
export function dueForWipe(
  { status }: HardwareRow,
  reason: Wipe['reason'],
  { quick, bmcUser }: Pick<Wipe, 'bmcUser' | 'quick'> = {},
): Partial<StoredStatus> {
  const unfinished = status.wipe?.state === 'done' ? undefined : status.wipe;
  return {
    claim: undefined,
    takenBy: undefined,
    adoptedAt: undefined,
    unwiped: undefined,
    wipe: {
      id: randomBytes(4).toString('hex'),
      reason,
      quick: quick ?? false,
      handover: phaseOf(status) === 'in-use' || (unfinished && isHandover(unfinished)) || undefined,
      bmcUser,
      disks: expectedDisks(status),
      state: 'due',
      requestedAt: new Date().toISOString(),
    },
  };
}
