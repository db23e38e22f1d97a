import type { PowerState } from '../../contract/schema/bmc.ts';
import type { Switch } from '../bmc/index.ts';
import type { PowerNeed } from '../workflows/index.ts';

// How a power request goes on from what the BMC shows. A cycle is off, seen to be off, and then on: each half can be
// read back and is safe to send again, so no crash or lost answer makes a second reset. No I/O.

export interface PowerRequest extends Omit<PowerNeed, 'key'> {
  /** `wipe` is the one power-off after a retirement or a quarantine. */
  by: 'operator' | 'workflow' | 'reconciler' | 'wipe';
  /** The workflow's need, or the wipe's id. */
  key?: string;
  workflowId?: string;
  /** An operator's, for a machine that a selector chose and that nobody confirmed. */
  unconfirmed?: boolean;
}

/** Stored before each command. Times are milliseconds on the database's clock. */
export interface Progress {
  /** The machine has been seen to be off. */
  stopped?: boolean;
  /** It was told to switch off. */
  cut?: boolean;
  started?: boolean;
  /** Of the command that is awaited. */
  sentAt?: number;
  sends?: number;
  bootSetAt?: number;
  /** The BMC takes no boot device until the machine is off. */
  bootDeferred?: boolean;
  failures?: number;
  mismatches?: number;
}

/** `lapsed`: its reason is gone, and nobody is told. `unconfirmed`: the machine was found running, and left on. */
export interface Ending {
  state: 'done' | 'failed' | 'lapsed' | 'unconfirmed';
  message: string;
  /** The machine was in the wanted state, and nothing was sent. */
  already?: boolean;
  /** A boot has begun. */
  started?: boolean;
}

export const already = (state: 'on' | 'off'): Ending => ({ state: 'done', message: `${state} already`, already: true });

export function switchedOn({ boot }: PowerRequest, { cut, bootSetAt }: Progress): Ending {
  const message = `${cut ? 'power-cycled' : 'switched on'}${bootSetAt ? `, to boot from ${boot} once` : ''}`;
  return { state: 'done', message, started: true };
}

export type Step =
  | { do: 'wait' | 'set-boot' | 'note-stopped' }
  | { do: 'send'; state: Switch }
  | { do: 'doubt'; message: string }
  | { do: 'end'; ending: Ending };

const end = (state: Ending['state'], message: string): Step => ({ do: 'end', ending: { state, message } });

const MAX_SENDS = 3;
// An IPMI BMC may drop its boot flags after 60 s.
const BOOT_FLAGS_LAST_MS = 30_000;
// An OS gets ten times as long to shut down as a BMC to switch: 10 minutes by default.
const SOFT_OFF_PATIENCE = 10;

export function nextStep(
  request: PowerRequest,
  progress: Progress,
  state: PowerState,
  { now, patienceMs }: { now: number; patienceMs: number },
): Step {
  const { operation, boot } = request;
  const { stopped, cut, started, sentAt, sends = 0, bootSetAt, bootDeferred } = progress;
  if (operation === 'arm') return bootSetAt ? end('done', `set to boot from ${boot} once`) : { do: 'set-boot' };
  if (stopped && operation !== 'cycle')
    return cut ? end('done', 'switched off') : { do: 'end', ending: already('off') };

  const wanted = stopped || operation === 'on' ? 'on' : 'off';
  if (state === wanted && wanted === 'off') return { do: 'note-stopped' };
  if (state === wanted) return { do: 'end', ending: started || cut ? switchedOn(request, progress) : already('on') };
  const isSoft = operation === 'soft-off';
  if (sentAt && now - sentAt < patienceMs * (isSoft ? SOFT_OFF_PATIENCE : 1)) return { do: 'wait' };
  if (state !== 'on' && state !== 'off') return { do: 'doubt', message: `the BMC gives the power state as ${state}` };
  if (isSoft && sentAt) return end('failed', 'its operating system did not shut down, and it is still on');
  if (sends >= MAX_SENDS) return end('failed', `it is still ${state} after ${sends} commands to switch ${wanted}`);

  const needsBoot = wanted === 'on' ? !bootSetAt || now - bootSetAt > BOOT_FLAGS_LAST_MS : !bootSetAt && !bootDeferred;
  return boot && needsBoot ? { do: 'set-boot' } : { do: 'send', state: isSoft ? 'soft-off' : wanted };
}
