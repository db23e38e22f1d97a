import { displayUrl, isHttpUrl } from '../../../contract/protocol/image.ts';
import type { BootCheck, DiskSelector, Link } from '../../../contract/protocol/machine.ts';
import type { CompleteInterface } from '../../networks/index.ts';
import { knownInput, Unresolvable } from '../../templates/index.ts';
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

// What follows goes by the plan alone wherever it can. A check that was put off at one step is then certain to be made
// at another, whatever the outputs and conditions between them turn out to be.

const isConditional = ({ step }: StepContext): boolean => typeof step.action.if === 'string';

/** The worker's steps, without clean-up. */
function pathOf(run: Run, worker: string): StepContext[] {
  return run.steps
    .map((_, index) => run.contextAt(index))
    .filter(({ step }) => step.worker === worker && !step.cleanup && step.action.if !== false);
}

/** Whether the agent leaves by this step for the machine to boot its disk. */
function isExit({ step }: StepContext, next: StepContext | undefined): boolean {
  const into = step.definition.leaves?.(knownInput(step) ?? {});
  return into === 'disk' || (into === 'auto' && (!next || Boolean(next.step.definition.onServer)));
}

/** The steps up to the first exit that is certain, and all the exits among them. */
function untilBoot(steps: StepContext[]): { before: StepContext[]; exits: StepContext[] } {
  const exits = steps.filter((context, index) => isExit(context, steps[index + 1]));
  const end = exits.find((exit) => !isConditional(exit))?.index ?? Number.POSITIVE_INFINITY;
  return { before: steps.filter(({ index }) => index < end), exits: exits.filter(({ index }) => index <= end) };
}

/** The checks that go with this step. `isFirstWrite`: no disk has been written in this boot, and this step will. */
export function bootChecksOf(run: Run, current: StepContext, isFirstWrite: boolean): BootCheck[] {
  const { worker } = current.step;
  if (!run.steps.some(({ action }) => WRITES_IMAGE.includes(action.uses))) return [];
  const path = pathOf(run, worker);
  return path.flatMap((write, position): BootCheck[] => {
    const isWrite = WRITES_IMAGE.includes(write.step.action.uses) && write.action.state !== 'skipped';
    const input = isWrite ? inputOf<ImageInput>(run, write) : undefined;
    if (!input || input.skipCheck) return [];
    const { before, exits } = untilBoot(path.slice(position + 1));
    const isFinal = !before.some(({ step }) => step.definition.mayAddDrivers?.(knownInput(step)));
    const isExitNow = exits.some(({ index }) => index === current.index);
    const kexec = (isExitNow ? [current] : exits).find(({ step }) => step.action.uses === 'kexec');
    const { image, index, disk } = input;
    const check = {
      image: isHttpUrl(image) ? displayUrl(image) : image,
      disk,
      links: linksOf(run.machineOf(worker).network),
      kexec: kexec && { kernel: inputOf<{ kernel?: string }>(run, kexec)?.kernel },
    };
    const isNow = write.index === current.index;
    const isCertainToFollow = write.index > current.index && !isConditional(write);
    const checks: BootCheck[] = [];
    if (index && (isNow || (isFirstWrite && isCertainToFollow)))
      checks.push({ ...check, stage: 'before-write', index, isFinal });
    if (isNow && (isFinal || exits.every(isConditional)))
      checks.push({ ...check, stage: 'after-write', index, isFinal });
    if (!isFinal && isExitNow) checks.push({ ...check, stage: 'before-leaving', isFinal: true });
    return checks;
  });
}
