import { isDeepStrictEqual } from 'node:util';
import type { DiskSelector } from '../../contract/protocol/machine.ts';
import type { Disk } from '../../contract/protocol/wire.ts';
import { choosesBoot } from '../../contract/schema/bmc.ts';
import type { Problem } from '../../contract/schema/errors.ts';
import { reviewDiskNames } from './disk-names.ts';
import { firstBootFormatOf } from './first-boot/formats.ts';
import { knownInput } from './inputs.ts';
import {
  awaitsReport,
  type MachineView,
  mainStepsOf,
  type Plan,
  type PlanWorker,
  runsInstaller,
  type Step,
} from './plan.ts';

export interface Review {
  problems: Problem[];
  warnings: Problem[];
}

/** What the step does to the machine's operating system. Erasing another disk does nothing to it. */
export function effectOnSystem(
  { definition }: Step,
  input: unknown,
  machine: MachineView,
): 'installs' | 'erases' | undefined {
  const effect = definition.effect?.(input);
  const isSystemDisk = (disk: DiskSelector | undefined): boolean =>
    disk === undefined || isDeepStrictEqual(disk, machine.disks[0]);
  return effect === 'erases' && definition.disks?.(input).some(isSystemDisk) === false ? undefined : effect;
}

function reviewWorker(plan: Plan, name: string, diskCount: number, found: Disk[], review: Review): void {
  const { machine, firstBootFiles } = plan.workers[name] as PlanWorker;
  const steps = mainStepsOf(plan, name);
  const format = firstBootFormatOf(plan);
  const seedAction = `${format.name === 'ignition' ? 'an' : 'a'} ${format.name} action`;
  let isSeeded = false;
  let hasLeftAgent = false;
  let install: Step | undefined;
  const barePaths = new Set<string>();
  for (const [index, step] of steps.entries()) {
    const { definition, action } = step;
    const { field } = action;
    const input = knownInput(step);
    const refuse = (message: string, hint: string): void => void review.problems.push({ field, message, hint });

    if (action.uses === 'power') {
      if (!machine.bmc) refuse(`${machine.name} has no BMC`, 'Give it one, or use the action reboot or power-off');
      else if (action.with.boot && !choosesBoot(machine.bmc))
        refuse(`the BMC of ${machine.name} cannot choose what boots`, 'Leave `boot` out');
      hasLeftAgent ||= action.with.state !== 'on';
    }
    if (awaitsReport(step)) {
      if (!isSeeded) refuse('nothing would report this boot', `Put ${seedAction} before it, or give a port to probe`);
      else if (!hasLeftAgent) refuse('the machine would still be running the agent', 'Put a reboot before it');
      isSeeded = false;
    }
    isSeeded ||= Boolean(definition.needsSeed) || runsInstaller(step);
    if (!definition.onServer) hasLeftAgent = Boolean(definition.leaves);
    const named = input === undefined ? [] : (definition.disks?.(input) ?? []);
    const chosen = named.flatMap((disk) => disk ?? machine.disks[0] ?? []);
    for (const warning of reviewDiskNames(step, chosen, machine, found))
      if (!review.warnings.some(({ message }) => message === warning.message)) review.warnings.push(warning);

    const target = definition.leaves?.(input ?? {});
    const agentIsNext = steps[index + 1]?.definition.onServer !== true && index + 1 < steps.length;
    if (target === 'agent' && !agentIsNext)
      refuse('it boots the agent, which then has nothing to do', 'Add an action after it, or leave `into` out');
    if (target === 'disk' && agentIsNext)
      refuse('the agent is gone after it, but has more to do', 'Make it the last action, or follow it with await-boot');
    if (input === undefined) continue;
    if (definition.effect?.(input) === 'installs') install ??= step;
    for (const { device, serial, wwn } of chosen) {
      if (!device || serial || wwn || diskCount < 2 || barePaths.has(device)) continue;
      barePaths.add(device);
      const message = `${machine.name} has ${diskCount} disks, and ${device} can mean another one at each boot`;
      review.warnings.push({ field, message, hint: 'Name the disk by its serial or wwn' });
    }
  }
  if (plan.format) return;
  const lastWrite = steps.findLast(({ definition }) => definition.writesDisk)?.action;
  if (!install && lastWrite?.uses === 'wipe' && lastWrite.with.method === undefined)
    review.warnings.push({
      field: lastWrite.field,
      message: 'a wipe that names no method is quick, and leaves the data readable',
      hint: 'To erase it, set method: secure and fallback: zero. If quick is meant, set method: quick',
    });
  const getsSeed = steps.some(({ definition }) => definition.needsSeed);
  if (getsSeed) review.warnings.push(...(format.warnings?.(firstBootFiles, machine) ?? []));
  if (!install || runsInstaller(install)) return;
  const missing = getsSeed
    ? format.missingLogin(firstBootFiles)
    : { field: install.action.field, hint: 'Add a cloud-init action, and user-data with ssh_authorized_keys' };
  const message = `this install sets no SSH key and no password, so nobody can log in to ${machine.name} unless the image has its own`;
  if (missing) review.warnings.push({ ...missing, message });
}

/** What is wrong with a plan's order of actions, and what its author should know. Disks are by worker. */
export function reviewPlan(
  plan: Plan,
  diskCounts: Record<string, number>,
  inventories: Record<string, Disk[]> = {},
): Review {
  const review: Review = { problems: [], warnings: [] };
  for (const name of Object.keys(plan.workers))
    reviewWorker(plan, name, diskCounts[name] ?? 0, inventories[name] ?? [], review);
  return review;
}
