import { findHardware, type HardwareFilter, type HardwareRow, hardwareKind } from '../../features/hardware/index.ts';
import type { Queryable } from '../../platform/db/database.ts';
import { findRow } from '../../platform/records/store.ts';

export const withAgentId = (id: string): HardwareFilter => ({
  spec: { path: ['tinkerbell', 'spec', 'agentID'], values: [id] },
});

/** Finds the machine that a task's `worker` or an agent's id names: by MAC, address, name, id or `agentID`. */
export async function findWorker(db: Queryable, worker: string, lock = false): Promise<HardwareRow | undefined> {
  if (worker.includes('\0')) return undefined;
  const known = await findRow(db, hardwareKind, worker, { lock });
  if (known) return known;
  const [only, ...more] = await findHardware(db, withAgentId(worker));
  return only && more.length === 0 ? findRow(db, hardwareKind, only.id, { lock }) : undefined;
}

/** With the value `true`, this label lets Tinkerbell's own agent take the machine's work. */
export const AGENT_LABEL = 'tinkerbell-agent';

export function usesTinkerbellAgent({ labels }: Pick<HardwareRow, 'labels'>): boolean {
  return labels[AGENT_LABEL] === 'true';
}
