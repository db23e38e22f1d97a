import type { BmcCheck, BmcSpec } from '../../contract/schema/bmc.ts';
import type { Database, Queryable } from '../../platform/db/database.ts';
import { hasKey } from '../../platform/db/sealing.ts';
import { type Bmcs, checkBmc } from '../bmc/index.ts';
import { type HardwareRow, lockHardware, readHardware, storeTransition, type Transition } from '../hardware/index.ts';
import type { BmcOperation } from '../power/index.ts';

// A wipe makes Ingot's BMC account in-band, which shows nothing of what the BMC speaks on the network. Many come with
// IPMI over LAN off, and Redfish on.

/** SQL on `hardware h`: whether its wipe has made an account that nobody has tried. Trying it clears `bmcUser`. */
export const AWAITS_LOGIN = `coalesce(h.status->'wipe'->'bmcUser' is not null and h.bmc = h.status->>'reportedBmc'
  and (h.status->'wipe'->'result' is not null or h.phase = 'quarantined'), false)`;

const DUE = `select h.id, h.bmc, false as routine from hardware h where h.phase in ('wiping', 'quarantined') and ${AWAITS_LOGIN}`;

const isDue = async (db: Queryable, id: string): Promise<boolean> =>
  (await db.query(`${DUE} and h.id = $1`, [id])).length > 0;

/** The check that worked, or else both that failed. */
async function tryProtocols(bmcs: Bmcs, row: HardwareRow, bmc: BmcSpec, stopping: AbortSignal): Promise<BmcCheck[]> {
  const check = (scheme: string): Promise<BmcCheck> => {
    const address = bmc.address.replace(/^\w+/, scheme);
    return checkBmc(bmcs, { ...row, spec: { ...row.spec, bmc: { ...bmc, address } } }, {});
  };
  const ipmi = await check('ipmi');
  if (ipmi.result === 'ok' || stopping.aborted) return [ipmi];
  const redfish = await check('redfish');
  if (redfish.result === 'ok' || stopping.aborted) return [redfish];
  // The last reading is the one that is shown. A refused login is not repeated, as it could lock the account.
  const last = ipmi.result === 'wrong-password' ? ipmi : await check('ipmi');
  return last.result === 'ok' ? [last] : [last, redfish];
}

function outcome({ name, status: { wipe } }: HardwareRow, bmc: BmcSpec, checks: BmcCheck[]): Transition {
  const status = { wipe: wipe && { ...wipe, bmcUser: undefined } };
  const address = checks.find(({ result }) => result === 'ok')?.address;
  if (address) {
    const message = `its BMC is ${address}, where the account ${bmc.username} works`;
    return {
      type: 'bmc-set',
      message,
      spec: { bmc: { ...bmc, address } },
      status: { ...status, reportedBmc: address },
    };
  }
  const reasons = checks.map(({ message }) => message).join('; ');
  const message = `the account ${bmc.username} works neither by IPMI nor by Redfish: ${reasons}. Its login is kept. Turn on IPMI over LAN, let this server reach the BMC, and run: ingot hardware check-bmc ${name}`;
  return { type: 'bmc-failed', message, status };
}

/** Finds the protocol by which the account that a wipe made can log in, before the machine becomes available. */
export function firstLogins(db: Database, bmcs: Bmcs): BmcOperation {
  return {
    due: async () => (hasKey(db) ? db.query(DUE) : []),
    async run(id, stopping) {
      const [before] = await readHardware(db, [id]);
      if (!before?.spec.bmc || !(await isDue(db, id))) return;
      const checks = await tryProtocols(bmcs, before, before.spec.bmc, stopping);
      // A call that a stop has cut short proves nothing.
      if (stopping.aborted) return;
      await db.transaction(async (tx) => {
        const [row] = await lockHardware(tx, [id]);
        if (row?.spec.bmc && row.status.wipe?.id === before.status.wipe?.id && (await isDue(tx, id)))
          await storeTransition(tx, row, outcome(row, row.spec.bmc, checks));
      });
    },
  };
}
