import { type Database, prepared, type Queryable } from '../../platform/db/database.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { Bmcs } from '../bmc/index.ts';
import { readHardware } from '../hardware/index.ts';
import type { BmcOperation } from './queue.ts';

// An ISO can be ejected once an agent has booted from it, and its workflow needs no further boot of the agent. If no
// agent comes, the ISO stays for as long as the slowest power-on self-test takes.
const DUE = `m.due_at <= now()
  and not exists (select from assignments a where a.hardware_id = m.hardware_id and a.boots_agent)
  and not exists (select from power_requests r where r.hardware_id = m.hardware_id and r.state = 'pending')
  and (m.at < now() - interval '20 minutes'
    or exists (select from agents g where g.hardware_id = m.hardware_id and g.boot_id <> '' and g.since > m.at))`;
const ALL_DUE = prepared(
  `select id, bmc, false as routine from inserted_media m join hardware on id = hardware_id where ${DUE}`,
);
// Each try puts off the next, so a BMC that keeps failing is asked less and less often.
const POSTPONE = `
  update inserted_media m set due_at = now() + greatest(interval '1 minute', (now() - at) / 4)
  where hardware_id = $1 and ${DUE} returning at::text`;

const SAME_DISC = 'from inserted_media where hardware_id = $1 and at = $2::timestamptz';

/** Stored before the BMC is called, so that the ISO is ejected even after a crash. */
export async function noteInsertion(tx: Queryable, hardwareId: string): Promise<void> {
  await tx.query(
    'insert into inserted_media (hardware_id) values ($1) on conflict (hardware_id) do update set at = now(), due_at = now()',
    [hardwareId],
  );
}

async function eject(db: Database, bmcs: Bmcs, id: string, at: string): Promise<void> {
  const [machine] = await readHardware(db, [id]);
  if (!machine?.spec.bmc) return void (await db.query(`delete ${SAME_DISC}`, [id, at]));
  await bmcs.withSession(machine, async ({ driver }) => {
    // No new disc can be inserted during this session.
    if ((await db.query(`select ${SAME_DISC}`, [id, at])).length === 0) return;
    await driver.ejectMedia?.(id);
    await db.query(`delete ${SAME_DISC}`, [id, at]);
    const message = 'its ISO was ejected from the virtual CD drive';
    await addEvents(db, [{ kind: 'Hardware', recordId: id, name: machine.name, type: 'media-ejected', message }]);
  });
}

/** Ejects Ingot's ISOs from the virtual drives that no longer need them. */
export function mediaEjections(db: Database, bmcs: Bmcs): BmcOperation {
  return {
    due: async () => (hasKey(db) ? db.query(ALL_DUE) : []),
    async run(id) {
      for (const { at } of await db.query<{ at: string }>(POSTPONE, [id])) await eject(db, bmcs, id, at);
    },
  };
}
