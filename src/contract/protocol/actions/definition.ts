import type { z } from 'zod';
import type { DiskSelector } from '../machine.ts';

/** All that the server needs to know about an action. The agent's half is in worker-agent/src/actions. */
export interface ActionDefinition<Input = unknown> {
  name: string;
  /** For the reference page, which also prints the input's `describe` texts. */
  description: string;
  /** Strict, and able to parse its own output: the server parses at submission, and the agent again. */
  input: z.ZodType<Input>;
  /** Values of `with` for the reference page. A test validates each. */
  examples: Record<string, unknown>[];
  defaultTimeout: string;
  /**
   * How many milliseconds it may take on a machine with disks of these sizes, where that depends on them. Unless the
   * template names a timeout, this replaces the default one, and is added to the workflow's.
   */
  timeFor?(input: Input, diskSizes: number[]): number | undefined;
  /** Whether it may run again after the machine restarted in the middle of it, unless the template says otherwise. */
  repeatable: boolean;
  /** Whether it can change a disk. On an installed machine such an action needs a confirmation. */
  writesDisk: boolean;
  /** What it does to the operating system on the machine; this keeps `status.installed` true. */
  effect?(input: Input): 'installs' | 'erases' | undefined;
  /** Whether the agent is gone after it, and where the machine should boot next (`auto`: wherever the plan needs). */
  leaves?(input: Input): 'agent' | 'disk' | 'auto';
  /** The disks that it names, so that the server can warn of bare device paths. Undefined is the system disk. */
  disks?(input: Input): (DiskSelector | undefined)[];
  /** Whether it needs the worker's cloud-init files. */
  needsSeed?: boolean;
  /** Whether the server runs it, with no agent. */
  onServer?: boolean;
}

export function defineAction<Input>(definition: ActionDefinition<Input>): ActionDefinition<Input> {
  return definition;
}

/** Defines an action that the server runs, so the agent needs no implementation of it. */
export function defineServerAction<Input>(
  definition: ActionDefinition<Input>,
): ActionDefinition<Input> & { onServer: true } {
  return { ...definition, onServer: true };
}

export type InputOf<D> = D extends ActionDefinition<infer Input> ? Input : never;
