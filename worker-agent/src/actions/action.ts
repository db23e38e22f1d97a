import type { ActionDefinition } from '../../../src/contract/protocol/actions/definition.ts';
import type { MachineContext } from '../../../src/contract/protocol/machine.ts';
import type { DiskPin, Erasure } from '../../../src/contract/protocol/wire.ts';
import type { Host } from '../host.ts';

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
  /** Called before the first write to any disk, so that a failure before it is known to have changed nothing. */
  willWrite(): void;
  pin(pin: DiskPin): void;
  erased(erasure: Erasure): void;
}

export interface ActionResult {
  outputs?: Record<string, string>;
  /** What the operator should know although the action succeeded. They become the workflow's warnings. */
  warnings?: string[];
  /** Called once the server has stored the result: the reboot or the jump into another kernel. */
  leave?(): Promise<void>;
}

export interface Action<Input = unknown> {
  definition: ActionDefinition<Input>;
  /** Fails by throwing. The message reaches the operator, so it names the place and the next step. */
  run(input: Input, context: ActionContext): Promise<ActionResult | undefined>;
}

export function implement<Input>(definition: ActionDefinition<Input>, run: Action<Input>['run']): Action<Input> {
  return { definition, run };
}

/** A failure that has a program's exit code. */
export class ExitError extends Error {
  constructor(
    message: string,
    readonly exitCode: number,
  ) {
    super(message);
  }
}
