import { counted, countJobs } from '../../contract/schema/fleet.ts';
import type { RolloutSpec, RolloutStatus, Target } from '../../contract/schema/rollout.ts';
import { confirmationNotice, mayStart } from '../jobs/index.ts';

// A rollout's decisions. They read nothing but its spec and its status.

export const UNFINISHED_STATES: RolloutStatus['state'][] = ['running', 'paused', 'stopped'];
export const isUnfinished = (state: RolloutStatus['state']): boolean => UNFINISHED_STATES.includes(state);

/** Whether a target may still get a workflow, or has an unfinished one. */
export const isLeft = ({ state }: Target): boolean => ['waiting', 'running', 'failed'].includes(state);

/** Whether a person has agreed that the rollout may erase installed machines, and cut the power of running ones. */
export const isConfirmed = (spec: RolloutSpec, status: RolloutStatus): boolean =>
  status.confirmed ?? spec.reinstall ?? false;

const inCanary = ({ canary = 0 }: RolloutSpec, { targets }: RolloutStatus): boolean =>
  countJobs(targets).success < canary;

function stopReason(spec: RolloutSpec, status: RolloutStatus): string | undefined {
  const tolerated = new Set(status.tolerated);
  const { length } = status.targets.filter(({ state, hardwareId }) => state === 'failed' && !tolerated.has(hardwareId));
  if (length > 0 && inCanary(spec, status)) return 'a canary failed';
  return length > 0 && length >= spec.maxFailures ? `it reached ${counted(length, 'failure')}` : undefined;
}

function stateOf(spec: RolloutSpec, status: RolloutStatus): RolloutStatus['state'] {
  const { waiting, running, failed } = countJobs(status.targets);
  if (status.state === 'cancelled') return 'cancelled';
  if (waiting + running === 0) return failed > 0 ? 'failed' : 'success';
  // Only an operator restarts a stopped rollout, even if its failed workflows have succeeded since.
  if (waiting > 0 && (status.state === 'stopped' || stopReason(spec, status))) return 'stopped';
  return spec.paused ? 'paused' : 'running';
}

/** The status with the state, the counts and the message that follow from its targets. */
export function summarized({ name, spec }: { name: string; spec: RolloutSpec }, status: RolloutStatus): RolloutStatus {
  const { bound: _, ...counts } = countJobs(status.targets);
  const state = stateOf(spec, status);
  const others = (['running', 'waiting', 'failed', 'skipped', 'cancelled'] as const)
    .filter((each) => counts[each] > 0)
    .map((each) => `${counts[each]} ${each}`);
  const summary = [`${counts.success} of ${status.targets.length - counts.skipped} succeeded`, ...others].join(', ');
  const why = state === 'stopped' && stopReason(spec, status);
  const message = (why ? `${why}: ${summary}` : summary) + confirmationNotice(status.targets, 'rollout', name);
  return { ...status, state, counts, message };
}

/** The waiting targets that may start now, all together. */
export function nextTargets(spec: RolloutSpec, status: RolloutStatus): Target[] {
  if (stateOf(spec, status) !== 'running') return [];
  const { maxParallel, topologyKey, maxPerDomain = 1, canary = 0 } = spec;
  const { running, success } = countJobs(status.targets);
  const slots = Math.min(maxParallel, inCanary(spec, status) ? canary - success : maxParallel) - running;
  const load = new Map<string | undefined, number>();
  const add = ({ domain }: Target): unknown => load.set(domain, (load.get(domain) ?? 0) + 1);
  status.targets.filter(({ state }) => state === 'running').forEach(add);
  const next: Target[] = [];
  for (const target of status.targets) {
    if (next.length >= slots) break;
    if (!mayStart(target) || (topologyKey && (load.get(target.domain) ?? 0) >= maxPerDomain)) continue;
    next.push(target);
    add(target);
  }
  return next;
}
