import type { z } from 'zod';
import type { ImageType } from '../image.ts';
import type { DiskSelector } from '../machine.ts';

/** All that the server needs to know about an action. Its implementation is in worker-agent/src/actions. */
export interface ActionDefinition<Input = unknown> {
  name: string;
  /** For the reference page, which also prints the input's `describe` texts. */
  description: string;
  /**
   * The schema of `with`. It must be strict and accept its own output, because the server parses the input at
   * submission and the agent parses the result again.
   */
  input: z.ZodType<Input>;
  /** Values of `with` for the reference page. A test validates each. */
  examples: Record<string, unknown>[];
  defaultTimeout: string;
  /**
   * The milliseconds that the action may take with disks of these sizes, if the sizes matter. Unless the template sets
   * a timeout, this replaces the default timeout and is added to the workflow's.
   */
  timeFor?(input: Input, diskSizes: number[]): number | undefined;
  /** Whether it may run again after the machine restarted in the middle of it, unless the template says otherwise. */
  repeatable: boolean;
  /** Whether it can change a disk. On an installed machine such an action needs a confirmation. */
  writesDisk: boolean;
  /** What it does to the machine's operating system. The server updates `status.installed` from this. */
  effect?(input: Input): 'installs' | 'erases' | undefined;
  /**
   * Whether it may give a written system a driver, firmware or a boot loader. The boot check then waits for it. The
   * input is undefined while part of it is unknown.
   */
  mayAddDrivers?(input: Input | undefined): boolean;
  /** Set if the action ends the agent. Gives what the machine boots next (`auto`: whatever the plan needs). */
  leaves?(input: Input): 'agent' | 'disk' | 'auto';
  /** The disks that it names, so that the server can warn of bare device paths. Undefined is the system disk. */
  disks?(input: Input): (DiskSelector | undefined)[];
  /** Whether it needs the worker's first-boot files. */
  needsSeed?: boolean;
  /** The inputs that may name a library image, each with the input in which the server pins that image's content. */
  images?: { input: string; index: string; type: ImageType }[];
  /** The inputs whose text is read line by line. No value may add a line to them. */
  lineInputs?: string[];
  /** Set by `defineServerAction`. */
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
