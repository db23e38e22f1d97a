import { idsOf } from '../../contract/schema/collections.ts';
import { prepared, type Queryable, type Transaction } from '../../platform/db/database.ts';
import { type HardwareRule, OBSERVED_TOPIC } from '../hardware/index.ts';

export interface Agent {
  /** Empty once that boot has ended. */
  bootId: string;
  version: string;
  connected: boolean;
  /** When it connected, or was last heard. */
  since: Date;
}

const BY_MACHINE = prepared(`
  select hardware_id as id, boot_id as "bootId", version, stream_id is not null as connected, since
  from agents where hardware_id = any($1)`);

/** The last agent of each of these machines, by the machine's id. */
export async function agentsOf(db: Queryable, hardwareIds: string[]): Promise<Map<string, Agent>> {
  const rows = hardwareIds.length > 0 ? await db.query<Agent & { id: string }>(BY_MACHINE, [hardwareIds]) : [];
  return new Map(rows.map(({ id, ...agent }) => [id, agent]));
}

/** The agent of a boot that has ended gets no action, even if its stream is still open. */
export async function endBoot(tx: Transaction, hardwareId: string): Promise<void> {
  await tx.query(
    `update agents set past_boot_ids = past_boot_ids || boot_id, boot_id = '', server_id = null, stream_id = null, since = now()
     where hardware_id = $1 and boot_id <> ''`,
    [hardwareId],
  );
  tx.notify(OBSERVED_TOPIC, hardwareId);
}

export const hardwareAgentRule: HardwareRule = {
  async statuses(db, rows) {
    const agents = await agentsOf(db, idsOf(rows));
    return rows.map(({ id }) => {
      const found = agents.get(id);
      if (!found?.bootId) return {};
      const { connected, since, version, bootId } = found;
      return { agent: { connected, since: since.toISOString(), version, bootId } };
    });
  },
};
