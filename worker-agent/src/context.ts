import type { MachineContext } from '../../src/contract/protocol/machine.ts';
import type { DiskPin, Erasure, RecoveryKey } from '../../src/contract/protocol/wire.ts';
import type { Host } from './host.ts';

/** What a running action is given. */
export interface ActionContext {
  host: Host;
  machine: MachineContext;
  /** Aborted on cancel and timeout. The action ends its children and stops writing before it returns. */
  signal: AbortSignal;
  /** Adds one line to the attempt's output. */
  log(line: string): void;
  /** Adds raw bytes to the attempt's output. */
  write(data: Buffer): void;
  /** Cheap to call often. */
  progress(bytes: number, totalBytes?: number): void;
  /** Call this before the first write to any disk. A failure before the call is reported as having changed nothing. */
  willWrite(): void;
  pin(pin: DiskPin): void;
  erased(erasure: Erasure): void;
}

export interface ActionResult {
  outputs?: Record<string, string>;
  /** What the operator should know although the action succeeded. They become the workflow's warnings. */
  warnings?: string[];
  /** For the server alone. It is overwritten once the server has stored it. */
  recoveryKey?: RecoveryKey;
  /** Called once the server has stored the result: the reboot or the jump into another kernel. */
  leave?(): Promise<void>;
}

/** A failure that another attempt would only repeat, so the action's `retries` do not apply. */
export class PermanentError extends Error {}

export function assertBootImage({ host }: ActionContext, action: string): void {
  if (!host.inBootImage) throw new Error(`${action} needs the boot image; this agent runs as a plain process`);
}
