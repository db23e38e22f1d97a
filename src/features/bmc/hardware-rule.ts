import { isAllowed } from '../../contract/schema/allowed-hosts.ts';
import { parseBmcAddress } from '../../contract/schema/bmc.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { Transaction } from '../../platform/db/database.ts';
import { findHardware, type HardwareRow, type HardwareRule, hardwareNames } from '../hardware/index.ts';
import { endpointOf } from './driver.ts';
import { type BmcOwner, type BmcUser, bmcUserOf, ownerProblem } from './identity.ts';
import { BmcNames } from './names.ts';
import { findOwnersForUpdate } from './owners.ts';
import { powerStatuses } from './store.ts';

/**
 * Why no password of the site's may go to this address, if the machine's own agent is its only source. `places` are the
 * subnets in which the operator has said that BMCs are.
 */
export function unconfirmedAddress(name: string, address: string, places: string[] = []): Problem | undefined {
  if (isAllowed(parseBmcAddress(address)?.host ?? '', places)) return undefined;
  return {
    message: `${name} itself reported ${address} as its BMC, and nobody has confirmed that a BMC is there`,
    hint: `If it is right, run: ingot hardware set-bmc ${name} --address ${address}`,
  };
}

/** The same, for the address that a machine's record has. */
export function unconfirmedBmc({ name, spec, status }: HardwareRow, places?: string[]): Problem | undefined {
  const { reportedBmc } = status;
  return reportedBmc && reportedBmc === spec.bmc?.address ? unconfirmedAddress(name, reportedBmc, places) : undefined;
}

/** The new BMC addresses of one apply. They are compared in one go, once all its machines are written. */
interface NewAddresses {
  machines: BmcUser[];
  owners?: Map<string, BmcOwner | undefined>;
}

/** A machine's BMC is its own, and its BMC password goes to no address that only an agent has given. */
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
    // A discovered record may have given way to this machine since.
    return owner && (await hardwareNames(tx, [owner.id])).size > 0 ? owner : undefined;
  };

  return {
    async admit(submission, admission) {
      const { tx, id, name, existing, exportedStatus, warn } = submission;
      const password = submission.spec.bmc?.password ?? MASK;

      const { spec } = admission;
      const status = { ...existing?.status, ...admission.status };
      if (spec.bmc?.address === existing?.spec.bmc?.address) {
        const doubt = existing && password !== MASK && unconfirmedBmc(existing, allowed);
        if (doubt) throw refusal('conflict', [{ field: 'spec.bmc.password', ...doubt }]);
        return undefined;
      }
      const added = applies.get(tx) ?? { machines: [] };
      applies.set(tx, added);
      if (status.standing !== 'retired') added.machines.push(bmcUserOf({ id, name, spec, status }));
      // An export must open whole, whatever its database held. No command goes to such a BMC.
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
      if (!bmc) return;
      const host = parseBmcAddress(bmc.address)?.host ?? '';
      const users = (await findHardware(tx, { bmcHosts: [host, ''] })).filter(
        ({ spec }) => spec.bmc?.address === bmc.address,
      );
      if (users.length === 1)
        await tx.query('delete from bmcs where endpoint = $1 and holder is null', [endpointOf(bmc.address)]);
    },
    async statuses(db, rows) {
      const statuses = await powerStatuses(db, rows);
      return rows.map(({ id }) => ({ power: statuses.get(id) }));
    },
  };
}
