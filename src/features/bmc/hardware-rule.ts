import { isAllowed } from '../../contract/schema/allowed-hosts.ts';
import { parseBmcAddress } from '../../contract/schema/bmc.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { type BmcUser, findHardware, type HardwareRow, type HardwareRule, hardwareNames } from '../hardware/index.ts';
import { endpointOf } from './driver.ts';
import { type BmcOwner, bmcUserOf, ownerProblem } from './identity.ts';
import { BmcNames } from './names.ts';
import { findOwnersForUpdate } from './owners.ts';
import { powerStatuses } from './store.ts';

/**
 * The problem with sending a password to an address that only the machine's own agent has reported. There is none if
 * the address is in `trusted`, the subnets where the operator has said that BMCs are.
 */
export function unconfirmedAddress(name: string, address: string, trusted: string[] = []): Problem | undefined {
  if (isAllowed(parseBmcAddress(address)?.host ?? '', trusted)) return undefined;
  return {
    message: `${name} itself reported ${address} as its BMC, and nobody has confirmed that a BMC is there`,
    hint: `If it is right, run: ingot hardware set-bmc ${name} --address ${address}`,
  };
}

/** The same, for the address that a machine's record has. */
export function unconfirmedBmc({ name, spec, status }: HardwareRow, trusted?: string[]): Problem | undefined {
  const { reportedBmc } = status;
  return reportedBmc && reportedBmc === spec.bmc?.address ? unconfirmedAddress(name, reportedBmc, trusted) : undefined;
}

/** The new BMC addresses of one apply. They are checked together, after all its machines are written. */
interface NewAddresses {
  machines: BmcUser[];
  owners?: Map<string, BmcOwner | undefined>;
}

/** No two machines may have the same BMC, and no BMC password goes to an address that only an agent has reported. */
export function hardwareBmcRule(allowed: string[] | undefined): HardwareRule {
  const names = new BmcNames(allowed);
  const applies = new WeakMap<Transaction, NewAddresses>();

  const ownerOf = async (tx: Transaction, added: NewAddresses, id: string): Promise<BmcOwner | undefined> => {
    if (!added.owners) {
      applies.delete(tx);
      const owners = await findOwnersForUpdate(tx, names, added.machines);
      added.owners = new Map(added.machines.map((machine, at) => [machine.id, owners[at]]));
    }
    const owner = added.owners.get(id);
    // The owner may be a discovered record that this machine has replaced since.
    return owner && (await hardwareNames(tx, [owner.id])).size > 0 ? owner : undefined;
  };

  return {
    async admit(submission, admission) {
      const { tx, id, name, existing, exportedStatus, warn } = submission;
      const sent = (['password', 'kgKey'] as const).find((field) => (submission.spec.bmc?.[field] ?? MASK) !== MASK);

      const { spec } = admission;
      const status = { ...existing?.status, ...admission.status };
      if (spec.bmc?.address === existing?.spec.bmc?.address) {
        const problem = existing && sent && unconfirmedBmc(existing, allowed);
        if (problem) throw refusal('conflict', [{ field: `spec.bmc.${sent}`, ...problem }]);
        return undefined;
      }
      const added = applies.get(tx) ?? { machines: [] };
      applies.set(tx, added);
      if (status.standing !== 'retired') added.machines.push(bmcUserOf({ id, name, spec, status }));
      // An export must import completely, even with a shared BMC. No command is sent to such a BMC.
      const isExport = !existing && Object(exportedStatus).phase !== undefined;
      return async () => {
        const owner = await ownerOf(tx, added, id);
        const problem = owner && { field: 'spec.bmc.address', ...ownerProblem(owner) };
        if (problem && !isExport) throw refusal('conflict', [problem]);
        if (problem) warn(problem);
      };
    },
    // The count of refused logins is deleted with the last machine that has this BMC.
    async deleting(tx, { spec: { bmc } }) {
      if (bmc && (await findHardware(tx, { bmc: bmc.address })).length === 1)
        await tx.query('delete from bmcs where endpoint = $1 and holder is null', [endpointOf(bmc.address)]);
    },
    async statuses(db, rows) {
      const statuses = await powerStatuses(db, rows);
      return rows.map(({ id }) => ({ power: statuses.get(id) }));
    },
  };
}
