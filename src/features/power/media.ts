import { type Database, prepared, type Queryable } from '../../platform/db/database.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { Bmcs } from '../bmc/index.ts';
import { readHardware } from '../hardware/index.ts';
import type { BmcOperation } from './queue.ts';

// An ISO has done its work once an agent has come up from it, and its workflow wants no further boot of the agent.
// One from which nothing has come is given as long as the slowest self-test.
const DUE = `m.due_at <= now()
  and not exists (select from assignments a where a.hardware_id = m.hardware_id and a.boots_agent)
  and not exists (select from power_requests r where r.hardware_id = m.hardware_id and r.state = 'pending')
  and (m.at < now() - interval '20 minutes'
    or exists (select from agents g where g.hardware_id = m.hardware_id and g.boot_id <> '' and g.since > m.at))`;
const ALL_DUE = prepared(
  `select id, bmc, false as routine from inserted_media m join hardware on id = hardware_id where ${DUE}`,
);
// A BMC that fails is asked ever more rarely.
const TAKE = `
  update inserted_media m set due_at = now() + greatest(interval '1 minute', (now() - at) / 4)
  where hardware_id = $1 and ${DUE} returning at::text`;

const SAME_DISC = 'from inserted_media where hardware_id = $1 and at = $2::timestamptz';

/** Stored before the BMC is asked, so that no crash leaves a disc in. */
export async function noteInsertion(tx: Queryable, hardwareId: string): Promise<void> {
  await tx.query(
    'insert into inserted_media (hardware_id) values ($1) on conflict (hardware_id) do update set at = now(), due_at = now()',
    [hardwareId],
  );
}

async function eject(db: Database, bmcs: Bmcs, id: string, at: string): Promise<void> {
  const [machine] = await readHardware(db, [id]);
  if (!machine?.spec.bmc) return void (await db.query(`delete ${SAME_DISC}`, [id, at]));
  await bmcs.visit(machine, async ({ driver }) => {
    // While the BMC is held, no new disc can go in.
    if ((await db.query(`select ${SAME_DISC}`, [id, at])).length === 0) return;
    await driver.ejectMedia?.(id);
    await db.query(`delete ${SAME_DISC}`, [id, at]);
    const message = 'its ISO was ejected from the virtual CD drive';
    await addEvents(db, [{ kind: 'Hardware', recordId: id, name: machine.name, type: 'media-ejected', message }]);
  });
}

/** Takes Ingot's ISOs out of the virtual drives that no longer need them. */
export function mediaEjections(db: Database, bmcs: Bmcs): BmcOperation {
  return {
    due: async () => (hasKey(db) ? db.query(ALL_DUE) : []),
    async run(id) {
      for (const { at } of await db.query<{ at: string }>(TAKE, [id])) await eject(db, bmcs, id, at);
    },
  };
}
