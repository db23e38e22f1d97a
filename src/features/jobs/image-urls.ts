import { isHttpUrl } from '../../contract/protocol/image.ts';
import { MASK } from '../../contract/schema/record.ts';
import type { CopyRequest } from '../images/index.ts';
import {
  type Plan,
  type PlanAction,
  Resolver,
  type Secrets,
  type Step,
  stepsOf,
  Unresolvable,
} from '../templates/index.ts';

export interface ImageUrl extends CopyRequest {
  action: PlanAction;
}

type Input = Omit<CopyRequest['source'], 'url'> & { image: string };

/** Undefined for an action that may never run, and for one whose input is known only when it does. */
function inputOf(plan: Plan, step: Step, secrets: Secrets): Input | undefined {
  const { uses, if: test = true, deferred } = step.action;
  if (uses !== 'write-image' || step.cleanup || test !== true) return undefined;
  if (deferred.some(({ source }) => /\boutputs\b/.test(source))) return undefined;
  try {
    const noOutputs = (): Record<string, never> => ({});
    return new Resolver(plan, step, () => secrets, noOutputs).input() as Input;
  } catch (error) {
    if (error instanceof Unresolvable) return undefined;
    throw error;
  }
}

/** The URLs of the images that a plan is certain to write, with their secrets filled in. */
export function imageUrlsOf(plan: Plan, secrets: Secrets): ImageUrl[] {
  return stepsOf(plan).flatMap((step) => {
    const input = inputOf(plan, step, secrets);
    if (!input || !isHttpUrl(input.image)) return [];
    const { image: url, checksum, proxy, ca } = input;
    const { action, worker } = step;
    const masked = String(action.with.image);
    const texts = [url, checksum, proxy].join(' ');
    return {
      action,
      source: { url, checksum: checksum || undefined, proxy: proxy || undefined, ca: ca || undefined },
      origin: isHttpUrl(masked) ? new URL(masked).origin : MASK,
      hidden: Object.values(secrets).filter((secret) => secret && texts.includes(secret)),
      hardwareId: plan.workers[worker]?.machine.id ?? '',
    };
  });
}
