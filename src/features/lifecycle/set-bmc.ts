import { type BmcCheck, bmcSchema, choosesBoot, parseBmcAddress } from '../../contract/schema/bmc.ts';
import { idsOf } from '../../contract/schema/collections.ts';
import { formatProblem, type Problem, refusal } from '../../contract/schema/errors.ts';
import type { Consent, Outcome, Targets } from '../../contract/schema/lifecycle.ts';
import type { SetBmcOptions } from '../../contract/schema/power.ts';
import { MASK } from '../../contract/schema/record.ts';
import { parse } from '../../contract/schema/validate.ts';
import type { Database, Transaction } from '../../platform/db/database.ts';
import {
  type BmcNames,
  type Bmcs,
  bmcUserOf,
  canonicalHost,
  findOwnersForUpdate,
  ipmiAddress,
  lockLoginSharers,
  ownerProblem,
  setBmcPassword,
  unconfirmedAddress,
  unconfirmedBmc,
} from '../bmc/index.ts';
import { afterTransition, type HardwareRow, type Transition } from '../hardware/index.ts';
import { applyVerb } from './targets.ts';
import { refuse } from './verbs.ts';

function reportedAddress({ name, status }: HardwareRow): string {
  return ipmiAddress(status.inventory?.bmc?.address ?? refuse(`${name} has reported no BMC`, 'Give its address'));
}

/** Removes a reported BMC address that the operator has corrected, so that another machine can have it. */
function withoutOldReport({ status: { inventory } }: HardwareRow, address: string | undefined): Transition['observed'] {
  const host = address && choosesBoot({ address }) && parseBmcAddress(address)?.host;
  if (!host || !inventory?.bmc || canonicalHost(host) === canonicalHost(inventory.bmc.address)) return undefined;
  return { inventory: { ...inventory, bmc: undefined } };
}

function transitionFor(machine: HardwareRow, options: SetBmcOptions, isTrusted: boolean): Transition | string {
  const { address, username, password } = options;
  const { spec, status } = machine;
  const given = {
    ...spec.bmc,
    address: address ?? spec.bmc?.address ?? reportedAddress(machine),
    username: username ?? spec.bmc?.username,
    password: password ?? spec.bmc?.password,
  };
  const bmc = parse(bmcSchema, given, ['bmc']);
  const observed = withoutOldReport(machine, address);
  const confirms = isTrusted && status.reportedBmc;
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
  const trusted = [...(names.allowed ?? []), ...within];
  // A selector may match unknown machines that nobody has looked at, so `confirm` counts only for named machines.
  const isConfirmed = Boolean(address || (confirm && hardware));
  const unconfirmed: Problem[] = [];
  const readdressed: HardwareRow[] = [];
  const rule = (machine: HardwareRow): Transition | string => {
    const { name, spec } = machine;
    const problem = isConfirmed
      ? undefined
      : spec.bmc
        ? unconfirmedBmc(machine, trusted)
        : unconfirmedAddress(name, reportedAddress(machine), trusted);
    const transition = transitionFor(machine, request, !problem);
    if (typeof transition === 'string') return transition;
    if (transition.spec?.bmc?.address !== spec.bmc?.address) readdressed.push(afterTransition(machine, transition));
    if (!problem || (spec.bmc && !password)) return transition;
    const hint = hardware ? 'To confirm it, pass --yes' : 'Say where your BMCs are, with --within SUBNET';
    unconfirmed.push({ message: problem.message, hint });
    return { ...transition, message: `${transition.message}, once that address is confirmed` };
  };
  const outcomes = await applyVerb(tx, rule, request);

  const owners = await findOwnersForUpdate(tx, names, readdressed.map(bmcUserOf));
  const taken = readdressed.flatMap(({ name, spec }, at) => {
    const problem = owners[at] && ownerProblem(owners[at]);
    return problem ? { ...problem, message: `${name} cannot have ${spec.bmc?.address}: ${problem.message}` } : [];
  });
  if (taken.length > 0) throw refusal('conflict', taken);
  if (unconfirmed.length > 0 && !dryRun) throw refusal('confirmation_required', unconfirmed);
  return outcomes;
}

/** Stores a password in the machine's record. It replaces any reference to a Secret, which other machines may share. */
export function storedPassword({ spec }: HardwareRow, bmcPassword: string): Transition {
  const bmc = spec.bmc && { ...spec.bmc, password: MASK };
  return { type: 'bmc-set', message: 'its BMC has a new password', spec: { bmc }, secrets: { bmcPassword } };
}

/** Changes the password on the BMC, and stores it only if a login with it works. */
export async function changeBmcPassword(
  db: Database,
  bmcs: Bmcs,
  machine: HardwareRow,
  password: string,
): Promise<BmcCheck> {
  const { name, spec } = machine;
  const problem = unconfirmedBmc(machine, bmcs.settings.allowed);
  if (problem)
    return { name, address: spec.bmc?.address, result: 'refused', power: 'unknown', message: formatProblem(problem) };
  const check = await setBmcPassword(bmcs, machine, password);
  if (check.result !== 'ok') return check;
  await db.transaction(async (tx) => {
    const hardware = idsOf([machine, ...(await lockLoginSharers(tx, machine))]);
    await applyVerb(tx, (row) => storedPassword(row, password), { hardware });
  });
  return { ...check, message: 'the new password works, and is stored' };
}
