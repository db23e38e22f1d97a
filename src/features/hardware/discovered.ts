import { randomUUID } from 'node:crypto';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import type { Database } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { StoredStatus } from './kind.ts';

// Anything on a Network can make up MACs.
const MAX_DISCOVERED = 2000;

export const discoveredName = (mac: string): string => `discovered-${mac.replaceAll(':', '')}`;

/** Gives an unknown MAC a record, so that its agent can have a credential. It does nothing if one has come first. */
export function addDiscovered(
  db: Database,
  mac: string,
  arch: HardwareSpec['arch'],
  network: string,
  from: string,
): Promise<void> {
  const [id, name] = [randomUUID(), discoveredName(mac)];
  const spec: HardwareSpec = { arch, interfaces: [{ mac }] };
  const status: StoredStatus = { standing: 'discovered', discovery: { network } };
  return db.transaction(async (tx) => {
    // A record may keep the name after its port has gone to another machine.
    const added = await tx.query<{ name: string }>(
      `insert into hardware (id, name, spec, status)
       select $1::uuid, $2 || case when exists (select from hardware where name = $2) then '-' || left($1::text, 4) else '' end, $3, $4
       where (select count(*) from hardware where phase = 'discovered') < ${MAX_DISCOVERED} on conflict do nothing returning name`,
      [id, name, JSON.stringify(spec), JSON.stringify(status)],
    );
    if (!added[0]) return;
    const sql =
      "insert into hardware_identifiers (value, type, hardware_id) values ($1, 'mac', $2) on conflict do nothing returning 1";
    if ((await tx.query(sql, [mac, id])).length === 0)
      return void (await tx.query('delete from hardware where id = $1', [id]));
    const message = `netbooted on ${network} with the unknown MAC ${mac} (asked from ${from})`;
    await addEvents(tx, [{ kind: 'Hardware', recordId: id, name: added[0].name, type: 'discovered', message }]);
    tx.changed('Hardware', id);
  });
}
