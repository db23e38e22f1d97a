import type { BmcCheck } from '../../../contract/schema/bmc.ts';
import { idsOf } from '../../../contract/schema/collections.ts';
import type { Database, Transaction } from '../../../platform/db/database.ts';
import { hasKey } from '../../../platform/db/sealing.ts';
import { type Bmcs, lockLoginSharers, newBmcPassword, setBmcPassword } from '../../bmc/index.ts';
import { allowsSql, type HardwareRow, lockHardware, storeTransition, transitionEach } from '../../hardware/index.ts';
import type { BmcOperation } from '../../power/index.ts';
import { storedPassword } from '../set-bmc.ts';
import { quarantined, trustHint } from '../wipe-results.ts';
import { compact, resumedWipe } from './owner-changes.ts';

// Changes a BMC password that a machine's last owner could know. This comes after the erase, before the machine is
// free.

const FAILURES_BEFORE_QUARANTINE = 3;
const MAX_PAUSE_MS = 600_000;
/** Temporary failures. The BMC may have the new password already, so the change is retried even in quarantine. */
const TEMPORARY: BmcCheck['result'][] = ['unreachable', 'busy'];

/** SQL on `hardware h`: whether its wipe waits for a new BMC password. */
export const AWAITS_PASSWORD = `h.status->'wipe'->'result' is not null and h.status->'ownerChanges'->'bmcPassword' is not null`;

const DUE = `
  select h.id, h.bmc, h.phase = 'quarantined' as routine from hardware h left join bmc_password_changes c on c.hardware_id = h.id
  where h.phase in ('wiping', 'quarantined') and ${AWAITS_PASSWORD} and ${allowsSql('run-requested-wipe')}
    and coalesce(c.due_at <= now(), h.phase = 'wiping')`;

type Change = { secrets: { password: string } };
type Attempt = { row: HardwareRow; password: string };

/** Keeps other replicas away for `leaseMs`. Every try sends the same password, since an earlier one may have set it. */
async function begin(tx: Transaction, id: string, leaseMs: number): Promise<Attempt | undefined> {
  const [row] = await lockHardware(tx, [id]);
  if (!row || (await tx.query(`${DUE} and h.id = $1`, [id])).length === 0) return undefined;
  // Systems that share a login must not give it two passwords.
  const sharers = idsOf(await lockLoginSharers(tx, row));
  const sql = 'select secrets from bmc_password_changes where hardware_id = any($1) limit 1';
  const [begun] = await tx.query<Change>(sql, [sharers]);
  const [change] = await tx.query<Change>(
    `insert into bmc_password_changes (hardware_id, secrets, due_at) values ($1, $2, now() + $3 * interval '1 ms')
     on conflict (hardware_id) do update set due_at = excluded.due_at returning secrets`,
    [id, JSON.stringify(tx.seal({ password: begun?.secrets.password ?? newBmcPassword() })), leaseMs],
  );
  return change && { row, password: change.secrets.password };
}

async function succeeded(tx: Transaction, row: HardwareRow, password: string): Promise<void> {
  const rows = [row, ...(await lockLoginSharers(tx, row))];
  await tx.query('delete from bmc_password_changes where hardware_id = any($1)', [idsOf(rows)]);
  await transitionEach(tx, rows, (each) => ({
    ...storedPassword(each, password),
    message: `its BMC has a new random password, because the last owner of ${row.name} could know the old one`,
    status: {
      ownerChanges: compact({ ...each.status.ownerChanges, bmcPassword: undefined }),
      ...resumedWipe(each.status),
    },
  }));
}

async function failed(tx: Transaction, row: HardwareRow, check: BmcCheck, pauseMs: number): Promise<void> {
  const isTemporary = TEMPORARY.includes(check.result);
  const [{ failures = 0 } = {}] = await tx.query<{ failures?: number }>(
    `update bmc_password_changes set failures = failures + 1,
       due_at = case when $2 then now() + least($3 * 2 ^ least(failures, 20), ${MAX_PAUSE_MS}) * interval '1 ms' end
     where hardware_id = $1 returning failures`,
    [row.id, isTemporary, pauseMs],
  );
  const { wipe, ownerChanges } = row.status;
  if (wipe?.state !== 'due' || !wipe.result || !ownerChanges?.bmcPassword) return;
  if (isTemporary && failures < FAILURES_BEFORE_QUARANTINE) return;
  const next = isTemporary
    ? 'Ingot keeps trying'
    : `Give Ingot a working login with: ingot hardware set-bmc ${row.name}`;
  const message = `its disks are done, but the BMC password that its last owner could know is not changed: ${check.message ?? 'it has no BMC in its record'}. ${next}. ${trustHint(row.name)}`;
  await storeTransition(tx, row, quarantined(wipe, message));
}

export function passwordChanges(db: Database, bmcs: Bmcs): BmcOperation {
  const { timeoutMs } = bmcs.settings;
  return {
    due: async () => (hasKey(db) ? db.query(DUE) : []),
    async run(id) {
      const attempt = await db.transaction((tx) => begin(tx, id, 5 * timeoutMs));
      if (!attempt) return;
      const check = await setBmcPassword(bmcs, attempt.row, attempt.password);
      await db.transaction(async (tx) => {
        const [row] = await lockHardware(tx, [id]);
        // The address changed during the call, so the result is about another BMC.
        if (!row || row.spec.bmc?.address !== attempt.row.spec.bmc?.address) return;
        await (check.result === 'ok' ? succeeded(tx, row, attempt.password) : failed(tx, row, check, timeoutMs / 6));
      });
    },
  };
}
