import { parseBmcAddress } from '../../contract/schema/bmc.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { Transaction } from '../../platform/db/database.ts';
import type { HardwareRow, hardwareKind } from '../hardware/kind.ts';
import { isAllowed } from './allowed.ts';
import { type BmcOwner, type BmcUser, bmcUserOf, ownerProblem } from './identity.ts';
import { BmcNames } from './names.ts';
import { findOwnersForUpdate } from './owners.ts';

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

/** Hardware whose BMC is its own, and whose BMC password goes to no address that only an agent has given. */
export function withBmcRules(kind: typeof hardwareKind, allowed: string[] | undefined): typeof hardwareKind {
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
    return owner && (await tx.query('select from hardware where id = $1', [owner.id])).length > 0 ? owner : undefined;
  };

  return {
    ...kind,
    async admit(submission) {
      const { tx, id, name, existing, exportedStatus, warn } = submission;
      const password = submission.spec.bmc?.password ?? MASK;
      const admission = await kind.admit(submission);
      const { spec, status = existing?.status ?? {} } = admission;
      if (spec.bmc?.address === existing?.spec.bmc?.address) {
        const doubt = existing && password !== MASK && unconfirmedBmc(existing, allowed);
        if (doubt) throw refusal('conflict', [{ field: 'spec.bmc.password', ...doubt }]);
        return admission;
      }
      const added = applies.get(tx) ?? { machines: [] };
      applies.set(tx, added);
      if (status.standing !== 'retired') added.machines.push(bmcUserOf({ id, name, spec, status }));
      // An export must open whole, whatever its database held. No command goes to such a BMC.
      const isExport = !existing && Object(exportedStatus).phase !== undefined;
      return {
        ...admission,
        async stored(row) {
          await admission.stored?.(row);
          const owner = await ownerOf(tx, added, id);
          const problem = owner && { field: 'spec.bmc.address', ...ownerProblem(owner) };
          if (problem && !isExport) throw refusal('conflict', [problem]);
          if (problem) warn(problem);
        },
      };
    },
  };
}
