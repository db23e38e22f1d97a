import { type Database, prepared, type Queryable } from '../../platform/db/database.ts';
import { addEvents } from '../../platform/records/events.ts';
import type { Bmcs } from '../bmc/bmcs.ts';
import { readFacts } from './facts.ts';

// A disc has done its work once an agent has come up from it, and its workflow wants no further boot of the agent.
// One from which nothing has come is given as long as the slowest self-test. A BMC that fails is asked ever more rarely.
const TAKE_DUE = prepared(`
  update inserted_media set due_at = now() + greatest(interval '1 minute', (now() - at) / 4) where hardware_id in (
    select hardware_id from inserted_media m where due_at <= now()
      and not exists (select from assignments a where a.hardware_id = m.hardware_id and a.boots_agent)
      and not exists (select from power_requests r where r.hardware_id = m.hardware_id and r.state = 'pending')
      and (at < now() - interval '20 minutes'
        or exists (select from agents g where g.hardware_id = m.hardware_id and g.boot_id <> '' and g.since > m.at))
    limit 32 for update skip locked
  ) returning hardware_id as id, at::text`);

const SAME_DISC = 'from inserted_media where hardware_id = $1 and at = $2::timestamptz';

/** Stored before the BMC is asked, so that no crash leaves a disc in. */
export async function noteInsertion(tx: Queryable, hardwareId: string): Promise<void> {
  await tx.query(
    'insert into inserted_media (hardware_id) values ($1) on conflict (hardware_id) do update set at = now(), due_at = now()',
    [hardwareId],
  );
}

async function eject(db: Database, bmcs: Bmcs, id: string, at: string): Promise<void> {
  const facts = await readFacts(db, id);
  if (!facts?.spec.bmc) return void (await db.query(`delete ${SAME_DISC}`, [id, at]));
  await bmcs.visit(facts, async ({ driver }) => {
    // While the BMC is held, no new disc can go in.
    if ((await db.query(`select ${SAME_DISC}`, [id, at])).length === 0) return;
    await driver.ejectMedia?.(id);
    await db.query(`delete ${SAME_DISC}`, [id, at]);
    const message = 'its ISO was ejected from the virtual CD drive';
    await addEvents(db, [{ kind: 'Hardware', recordId: id, name: facts.name, type: 'media-ejected', message }]);
  });
}

/** Takes Ingot's ISOs out of the virtual drives that no longer need them. */
export async function sweepMedia(db: Database, bmcs: Bmcs): Promise<void> {
  const due = await db.query<{ id: string; at: string }>(TAKE_DUE);
  await Promise.all(due.map(({ id, at }) => eject(db, bmcs, id, at)));
}
