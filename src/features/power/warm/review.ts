import { formatDuration } from '../../../contract/protocol/scalars.ts';
import type { AgentEdition } from '../../netboot/index.ts';
import type { MemberState } from './membership.ts';

// What becomes of each machine of a warm pool. No I/O.

export interface Member {
  id: string;
  name: string;
  arch: string;
  /** Its BMC's address. */
  bmc: string;
  state: MemberState;
  /** It is still available, and still matches the pool's selector. */
  belongs: boolean;
  hasAgent: boolean;
  bootImage: string;
  startedAt: Date;
  dueAt: Date;
  reason: string | null;
  /** The database's time. */
  now: Date;
}

export interface Waits {
  /** For the agent of a machine that has been started. */
  bootMs: number;
  /** For an agent whose connection has ended. */
  silenceMs: number;
  /** Before a machine that failed is tried again. */
  restMs: number;
}

export const waitsFor = (bootMs: number): Waits => ({ bootMs, silenceMs: bootMs / 10, restMs: bootMs * 3 });

export interface Circumstances {
  waits: Waits;
  /** This replica's boot images, by architecture. */
  editions: Map<string, AgentEdition | undefined>;
  /** False while agents may still be on their way back to a server that has just started. */
  isSettled: boolean;
}

export type Step =
  | { do: 'drop' }
  | { do: 'start'; reason?: string }
  | { do: 'mark'; state: MemberState; waitMs: number; reason?: string };

const WENT_SILENT = 'its agent went silent';

export const isActive = ({ state }: Member): boolean => state !== 'failed';
export const isReady = ({ state, hasAgent }: Member): boolean =>
  hasAgent && (state === 'booting' || state === 'ready' || state === 'silent');

/** Replicas may have different images. Only one that came after the start counts, so they cannot restart it in turns. */
function hasNewImage({ arch, bootImage, startedAt, now }: Member, { editions }: Circumstances): boolean {
  const edition = editions.get(arch);
  return edition !== undefined && edition.digest !== bootImage && edition.since > startedAt && edition.since <= now;
}

function stepOf(member: Member, circumstances: Circumstances): Step | undefined {
  const { name, state, reason, startedAt, dueAt, now } = member;
  const { waits, isSettled } = circumstances;
  const fail = (why: string): Step => ({ do: 'mark', state: 'failed', waitMs: waits.restMs, reason: why });
  if (!member.belongs) return { do: 'drop' };
  if (state === 'refused') return fail(`it could not be started: ${reason}`);
  if (state !== 'powering' && hasNewImage(member, circumstances))
    return state === 'failed' ? { do: 'drop' } : { do: 'start', reason: 'the boot image was replaced' };
  if (state === 'failed') return undefined;
  if (isReady(member)) return state === 'ready' ? undefined : { do: 'mark', state: 'ready', waitMs: 0 };
  if (state === 'ready') return { do: 'mark', state: 'silent', waitMs: waits.silenceMs };
  if (now < dueAt || !isSettled) return undefined;
  const limit = formatDuration(waits.bootMs);
  if (state === 'powering') return fail(`its BMC did not start it within ${limit}`);
  if (state === 'booting')
    return fail(`no agent connected within ${limit}. See why with: ingot hardware explain ${name}`);
  const isRepeat = reason === WENT_SILENT && now.getTime() - startedAt.getTime() < waits.restMs;
  return isRepeat ? fail(`${WENT_SILENT} again after a restart`) : { do: 'start', reason: WENT_SILENT };
}

/** The steps that are due, by machine id. Of too many machines, those that are not ready go first. */
export function review(members: Member[], count: number, circumstances: Circumstances): Map<string, Step> {
  const steps = new Map<string, Step>();
  const staying = members.filter((member) => {
    const step = stepOf(member, circumstances);
    if (step) steps.set(member.id, step);
    return isActive(member) && step?.do !== 'drop' && !(step?.do === 'mark' && step.state === 'failed');
  });
  const surplus = staying.sort((a, b) => Number(isReady(b)) - Number(isReady(a))).slice(count);
  for (const { id } of surplus) steps.set(id, { do: 'drop' });
  return steps;
}
