import { refusal } from '../../contract/schema/errors.ts';
import { type HardwareSpec, macsOf } from '../../contract/schema/hardware.ts';
import type { Transaction } from '../../platform/db/database.ts';
import type { HardwareRow } from './kind.ts';

/**
 * A machine is known by the MAC that it netbooted with. Once a record gives that MAC up, the agent that booted as this
 * record may be another machine's, so that boot and its credential end here.
 */
export async function disconnectAgentOfLostMacs(
  tx: Transaction,
  before: HardwareRow,
  spec: HardwareSpec,
): Promise<void> {
  const kept = macsOf(spec);
  const lost = macsOf(before.spec).filter((mac) => !kept.includes(mac));
  if (lost.length === 0) return;
  const ports = before.status.inventory?.nics.map(({ mac }) => mac) ?? [];
  if (ports.some((mac) => kept.includes(mac)) && !ports.some((mac) => lost.includes(mac))) return;

  const [running] = await tx.query<{ name: string }>(
    `select w.name from assignments a join workflows w on w.id = a.workflow_id
     where a.hardware_id = $1 and w.state = 'running'`,
    [before.id],
  );
  if (running) {
    const message = `${before.name} cannot give up ${lost.join(', ')} while ${running.name} runs on it`;
    const hint = `Wait for it, or run: ingot workflow cancel ${running.name}`;
    throw refusal('conflict', [{ field: 'spec.interfaces', message, hint }]);
  }
  await tx.query(
    `update agents set past_boot_ids = past_boot_ids || boot_id, boot_id = '', server_id = null, stream_id = null
     where hardware_id = $1 and boot_id <> ''`,
    [before.id],
  );
  await tx.query(
    `insert into boot_credentials values ($1, $2, '')
     on conflict (hardware_id) do update set (issued_at, holder) = (excluded.issued_at, excluded.holder)`,
    [before.id, Date.now()],
  );
}
