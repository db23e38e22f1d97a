import { displayUrl, isHttpUrl } from '../../../contract/protocol/image.ts';
import type { BootCheck, DiskSelector, Link } from '../../../contract/protocol/machine.ts';
import type { CompleteInterface } from '../../networks/index.ts';
import { Unresolvable } from '../../templates/index.ts';
import type { Run, StepContext } from './run.ts';

// When the agent must ask whether an image will come up: as early as the answer can be known.

interface ImageInput {
  image: string;
  index?: string;
  disk?: DiskSelector;
  skipCheck?: boolean;
}

const WRITES_IMAGE = ['write-image', 'write-artifact'];

function linksOf(network: CompleteInterface[]): Link[] {
  const named = (name: string): CompleteInterface[] => network.filter((each) => each.name === name);
  // A set visits what is added during the loop, and ends on a circle of VLANs.
  const stackOf = (top: CompleteInterface): CompleteInterface[] => {
    const stack = new Set([top]);
    for (const { bond, vlan } of stack)
      for (const below of (bond?.members ?? (vlan ? [vlan.link] : [])).flatMap(named)) stack.add(below);
    return [...stack];
  };
  return network
    .filter(({ addresses, dhcp4, dhcp6 }) => addresses.length > 0 || dhcp4 || dhcp6)
    .map((top): Link => {
      const stack = stackOf(top);
      return {
        macs: stack.flatMap(({ mac }) => mac ?? []),
        modules: stack.flatMap(({ bond, vlan }) => (bond ? 'bonding' : vlan ? '8021q' : [])),
        isStatic: top.addresses.length > 0,
      };
    });
}

/** Undefined while it names an output that does not exist yet. */
function inputOf<Input>(run: Run, context: StepContext): Input | undefined {
  try {
    return run.resolver(context).input() as Input;
  } catch (error) {
    if (error instanceof Unresolvable) return undefined;
    throw error;
  }
}

/** The worker's steps that have run or may still run, without clean-up. */
function pathOf(run: Run, worker: string): StepContext[] {
  return run.steps
    .map((_, index) => run.contextAt(index))
    .filter(({ step, action }) => step.worker === worker && !step.cleanup && action.state !== 'skipped')
    .filter(({ step }) => step.action.if !== false);
}

/** Those of the steps that come before the machine boots its disk, and the one by which the agent leaves for it. */
function untilBoot(run: Run, steps: StepContext[]): { before: StepContext[]; exit?: StepContext } {
  const at = steps.findIndex((context, index) => {
    const into = context.step.definition.leaves?.(inputOf(run, context) ?? {});
    const next = steps[index + 1];
    return into === 'disk' || (into === 'auto' && (!next || next.step.definition.onServer));
  });
  return at < 0 ? { before: steps } : { before: steps.slice(0, at), exit: steps[at] };
}

/** The checks that go with this step. `isFirstWrite`: no disk has been written in this boot, and this step will. */
export function bootChecksOf(run: Run, current: StepContext, isFirstWrite: boolean): BootCheck[] {
  const { worker } = current.step;
  if (!run.steps.some(({ action }) => WRITES_IMAGE.includes(action.uses))) return [];
  const path = pathOf(run, worker);
  return path.flatMap((write, position): BootCheck[] => {
    const input = WRITES_IMAGE.includes(write.step.action.uses) ? inputOf<ImageInput>(run, write) : undefined;
    if (!input || input.skipCheck) return [];
    const { before, exit } = untilBoot(run, path.slice(position + 1));
    const isFinal = !before.some((later) => later.step.definition.mayAddDrivers?.(inputOf(run, later)));
    const { image, index, disk } = input;
    const check = {
      image: isHttpUrl(image) ? displayUrl(image) : image,
      disk,
      links: linksOf(run.machineOf(worker).network),
      usesFirmware: exit?.step.action.uses !== 'kexec',
    };
    const isNow = write.index === current.index;
    const isCertainToFollow = write.index > current.index && typeof write.step.action.if !== 'string';
    const checks: BootCheck[] = [];
    if (index && (isNow || (isFirstWrite && isCertainToFollow)))
      checks.push({ ...check, stage: 'before-write', index, isFinal });
    if (isNow && (isFinal || !exit)) checks.push({ ...check, stage: 'after-write', index, isFinal });
    if (!isFinal && exit?.index === current.index) checks.push({ ...check, stage: 'before-leaving', isFinal: true });
    return checks;
  });
}
