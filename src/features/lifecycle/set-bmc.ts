import { isIpv6 } from '../../contract/schema/addresses.ts';
import { bmcSchema, choosesBoot, parseBmcAddress } from '../../contract/schema/bmc.ts';
import { type Problem, refusal } from '../../contract/schema/errors.ts';
import type { Consent, Outcome, Targets } from '../../contract/schema/lifecycle.ts';
import type { SetBmcOptions } from '../../contract/schema/power.ts';
import { MASK } from '../../contract/schema/record.ts';
import { parse } from '../../contract/schema/validate.ts';
import type { Transaction } from '../../platform/db/database.ts';
import {
  type BmcNames,
  bmcUserOf,
  canonicalHost,
  findOwnersForUpdate,
  ownerProblem,
  unconfirmedAddress,
  unconfirmedBmc,
} from '../bmc/index.ts';
import { afterTransition, type HardwareRow, type Transition } from '../hardware/index.ts';
import { applyVerb } from './targets.ts';
import { refuse } from './verbs.ts';

function reportedAddress({ name, status }: HardwareRow): string {
  const host = status.inventory?.bmc?.address ?? refuse(`${name} has reported no BMC`, 'Give its address');
  return `ipmi://${isIpv6(host) ? `[${host}]` : host}`;
}

/** The operator's word is newer than the inventory, which would otherwise keep the old address from another machine. */
function withoutOldReport({ status: { inventory } }: HardwareRow, address: string | undefined): Transition['observed'] {
  const host = address && choosesBoot({ address }) && parseBmcAddress(address)?.host;
  if (!host || !inventory?.bmc || canonicalHost(host) === canonicalHost(inventory.bmc.address)) return undefined;
  return { inventory: { ...inventory, bmc: undefined } };
}

function transitionFor(
  machine: HardwareRow,
  { address, username, password }: SetBmcOptions,
  vouched: boolean,
): Transition | string {
  const { spec, status } = machine;
  const given = {
    ...spec.bmc,
    address: address ?? spec.bmc?.address ?? reportedAddress(machine),
    username: username ?? spec.bmc?.username,
    password: password ?? spec.bmc?.password,
  };
  const bmc = parse(bmcSchema, given, ['bmc']);
  const observed = withoutOldReport(machine, address);
  const confirms = vouched && status.reportedBmc;
  const isSame = !password && bmc.address === spec.bmc?.address && bmc.username === spec.bmc.username;
  if (isSame && !observed && !confirms) return 'has this BMC already';
  return {
    type: 'bmc-set',
    message: `its BMC is ${bmc.address}${bmc.username ? `, as ${bmc.username}` : ''}${password ? ', with a new password' : ''}`,
    spec: { bmc: { ...bmc, password: typeof bmc.password === 'string' ? MASK : bmc.password } },
    status: confirms ? { reportedBmc: undefined } : undefined,
    observed,
    secrets: password ? { bmcPassword: password } : undefined,
  };
}

/** A refusal leaves the caller's transaction to be rolled back. */
export async function setBmc(
  tx: Transaction,
  names: BmcNames,
  request: Targets & Consent & SetBmcOptions,
): Promise<Outcome[]> {
  const { address, password, within = [], confirm, hardware, dryRun } = request;
  const places = [...(names.allowed ?? []), ...within];
  // A selector also matches strangers that nobody has looked at, so `confirm` alone does not speak for them.
  const isConfirmed = Boolean(address || (confirm && hardware));
  const doubts: Problem[] = [];
  const readdressed: HardwareRow[] = [];
  const rule = (machine: HardwareRow): Transition | string => {
    const { name, spec } = machine;
    const doubt = isConfirmed
      ? undefined
      : spec.bmc
        ? unconfirmedBmc(machine, places)
        : unconfirmedAddress(name, reportedAddress(machine), places);
    const transition = transitionFor(machine, request, !doubt);
    if (typeof transition === 'string') return transition;
    if (transition.spec?.bmc?.address !== spec.bmc?.address) readdressed.push(afterTransition(machine, transition));
    if (!doubt || (spec.bmc && !password)) return transition;
    const way = hardware ? 'To confirm it, pass --yes' : 'Say where your BMCs are, with --within SUBNET';
    doubts.push({ message: doubt.message, hint: way });
    return { ...transition, message: `${transition.message}, once that address is confirmed` };
  };
  const outcomes = await applyVerb(tx, rule, request);

  const owners = await findOwnersForUpdate(tx, names, readdressed.map(bmcUserOf));
  const taken = readdressed.flatMap(({ name, spec }, at) => {
    const problem = owners[at] && ownerProblem(owners[at]);
    return problem ? { ...problem, message: `${name} cannot have ${spec.bmc?.address}: ${problem.message}` } : [];
  });
  if (taken.length > 0) throw refusal('conflict', taken);
  if (doubts.length > 0 && !dryRun) throw refusal('confirmation_required', doubts);
  return outcomes;
}
