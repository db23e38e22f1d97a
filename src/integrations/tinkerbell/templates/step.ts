import { splitDevice, type VolumeSelector } from '../../../contract/protocol/actions/volume.ts';
import type { DiskSelector } from '../../../contract/protocol/machine.ts';
import { diskPath, type HardwareRecord } from '../hardware/view.ts';
import { usesTinkerbellAgent } from '../workers.ts';

/** One of Ingot's actions. */
export interface TinkerbellStep {
  uses: string;
  with: Record<string, unknown>;
  /** Distinguishes this step from the other steps of the same action. */
  about?: string;
  retries?: number;
}

/** These are the names of HookOS's kernel parameters, except for the last two. */
export const REGISTRY_SETTINGS = [
  'docker_registry',
  'registry_username',
  'registry_password',
  'insecure_registries',
  'registry_ca',
  'registry_mirror',
] as const;
export type RegistrySettings = Partial<Record<(typeof REGISTRY_SETTINGS)[number], string>>;

/** The native action cannot do what the template asks, so the action's image must run as a container. */
export class NeedsContainer extends Error {}

/** A variable is wrong in a way that would make Tinkerbell's own action fail too. */
export class BadVariable extends Error {
  constructor(
    readonly variable: string | undefined,
    message: string,
  ) {
    super(message);
  }
}

/** An action of a rendered template, with what it inherits from its task. */
export class Call {
  /** The variables that its translation has looked at. */
  readonly read = new Set<string>();
  readonly warnings: string[] = [];

  constructor(
    readonly action: {
      image: string;
      command?: string[];
      env: Record<string, string>;
      volumes: string[];
      pid?: string;
    },
    readonly machine: HardwareRecord,
    readonly registry: RegistrySettings,
  ) {}

  get isForTinkerbellAgent(): boolean {
    return usesTinkerbellAgent(this.machine);
  }

  /** Those of `variables` that have no effect. Tinkerbell's agent passes all of them to its container. */
  unread(variables: string[]): string[] {
    return this.isForTinkerbellAgent ? [] : variables.filter((variable) => !this.read.has(variable));
  }

  get(variable: string): string | undefined {
    this.read.add(variable);
    return this.action.env[variable] || undefined;
  }

  need(variable: string): string {
    const value = this.get(variable)?.trim();
    if (!value) throw new BadVariable(variable, `${variable} is required`);
    return value;
  }

  /** As Go's strconv.ParseBool reads it. */
  isTrue(variable: string): boolean {
    return /^(1|t|T|true|True|TRUE)$/.test(this.get(variable) ?? '');
  }

  /** Marks variables that the native action does not need, so that they get no warning. */
  ignore(...variables: string[]): void {
    for (const variable of variables) this.read.add(variable);
  }

  /** If the record has a disk with this path, the selector gets all that disk's fields, such as its serial. */
  volume(path: string): VolumeSelector {
    if (!path.startsWith('/dev/')) throw new BadVariable(this.variableWith(path), `"${path}" is not a device path`);
    if (/^\/dev\/disk\/by-(?!id\/)/.test(path)) throw new NeedsContainer(`Ingot does not find a disk by ${path}`);
    const { disk, partition, device } = splitDevice({ device: path });
    if (!disk) return { device };
    const known = this.machine.spec.disks?.find((each, index) => diskPath(each, index) === disk.device);
    return known && Object.keys(known).join() !== 'device' ? { disk: known, partition } : { device: path };
  }

  wholeDisk(path: string): DiskSelector {
    const { disk, partition } = splitDevice(this.volume(path));
    if (!disk || partition) throw new NeedsContainer(`${path} is not a whole disk`);
    return disk;
  }

  variableWith(value: unknown): string | undefined {
    return [...this.read].find((variable) => this.action.env[variable] === value);
  }
}
