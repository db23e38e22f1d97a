import type { Database, Transaction } from '../db/database.ts';
import { addEvents } from '../records/events.ts';
import { requireRow } from '../records/store.ts';
import { type HardwareRow, hardwareKind, type StoredStatus } from './kind.ts';

/** Sets the given fields of a machine's status; null removes one. What the server learns changes no revision. */
export async function learn(
  tx: Transaction,
  id: string,
  fields: { [K in keyof StoredStatus]?: StoredStatus[K] | null },
): Promise<void> {
  const changed = await tx.query(
    `update hardware set status = jsonb_strip_nulls(status || $2), updated_at = now()
     where id = $1 and status <> jsonb_strip_nulls(status || $2) returning id`,
    [id, JSON.stringify(fields)],
  );
  if (changed.length > 0) tx.changed('Hardware', id);
}

function note(tx: Transaction, { id, name }: HardwareRow, type: string, message: string): Promise<void> {
  return addEvents(tx, [{ kind: 'Hardware', recordId: id, name, type, message }]);
}

export function setProtected(db: Database, reference: string, wanted: boolean): Promise<void> {
  return db.transaction(async (tx) => {
    const row = await requireRow(tx, hardwareKind, reference, { lock: true });
    if (Boolean(row.spec.protected) === wanted) return;
    await tx.query('update hardware set spec = $2, revision = revision + 1, updated_at = now() where id = $1', [
      row.id,
      JSON.stringify({ ...row.spec, protected: wanted || undefined }),
    ]);
    await note(tx, row, wanted ? 'protected' : 'unprotected', wanted ? 'refuses workflows' : 'takes workflows again');
    tx.changed('Hardware', row.id);
  });
}

/** Forgets which disks its device paths meant, as is right after a disk was replaced. */
export function unpin(db: Database, reference: string): Promise<void> {
  return db.transaction(async (tx) => {
    const row = await requireRow(tx, hardwareKind, reference, { lock: true });
    if (!row.status.pins?.length) return;
    await learn(tx, row.id, { pins: null });
    await note(tx, row, 'unpinned', `forgot the disks at ${row.status.pins.map(({ device }) => device).join(', ')}`);
  });
}
