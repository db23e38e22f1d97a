import { choosesBoot } from '../../contract/schema/bmc.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { endpointOf } from '../bmc/bmcs.ts';
import type { HardwareRow } from '../hardware/kind.ts';
import { lockHardware } from '../hardware/moves.ts';

/** Locks the other systems behind a machine's BMC that log in as the same user. A new password is theirs too. */
export async function lockLoginSharers(tx: Transaction, { id, spec: { bmc } }: HardwareRow): Promise<HardwareRow[]> {
  if (!bmc) return [];
  const others = await tx.query<{ id: string; address: string }>(
    `select id, bmc as address from hardware
     where bmc_ipv4 = (select bmc_ipv4 from hardware where id = $1) and id <> $1 and bmc ilike '%/Systems/%'
       and spec->'bmc'->>'username' = $2`,
    [id, bmc.username],
  );
  const sharers = others.filter((other) => choosesBoot(other) && endpointOf(other.address) === endpointOf(bmc.address));
  return lockHardware(
    tx,
    sharers.map((other) => other.id),
  );
}
