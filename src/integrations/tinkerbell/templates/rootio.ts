import { MiB } from '../../../contract/protocol/scalars.ts';
import type { Storage } from '../hardware/resource.ts';
import { resourceOf } from '../hardware/view.ts';
import { BadVariable, type Call, NeedsContainer, type TinkerbellStep } from './step.ts';

const GPT_TYPES = new Map(Object.entries({ BIOS: 'bios-boot', EFI: 'efi', SWAP: 'swap' }));
const MBR_TYPES = new Map(Object.entries({ SWAP: 'swap', FAT32: 'fat', FAT32_ACTIVE: 'fat' }));

/** Ingot aligns everything to a MiB, so a size is rounded up to one. */
const sizeOf = (bytes: number): string => (bytes === 0 ? 'rest' : `${Math.ceil(bytes / MiB)}MiB`);

function partition({ disks = [], volume_groups = [] }: Storage, call: Call): TinkerbellStep[] {
  const isMbr = call.get('MBR') !== undefined;
  const tables = disks.map(({ device = '', partitions = [] }): TinkerbellStep => {
    const disk = call.wholeDisk(device);
    if (partitions.length === 0) return { uses: 'wipe', about: device, with: { disk } };
    if (partitions.some(({ number }, index) => number !== index + 1))
      throw new BadVariable(
        undefined,
        `the partitions of ${device} in ${call.machine.name}'s storage metadata must be numbered 1, 2, 3 in order`,
      );
    const entries = partitions.map(({ label = '', size = 0 }, index) => ({
      size: sizeOf(size * 512),
      type: (isMbr ? MBR_TYPES : GPT_TYPES).get(label) ?? 'linux',
      name: (!isMbr && partitions.findIndex((other) => other.label === label) === index && label) || undefined,
      bootable: (isMbr && /^(LINUX|FAT32)_ACTIVE$/.test(label)) || undefined,
    }));
    return { uses: 'partition', about: device, with: { disk, table: isMbr ? 'mbr' : 'gpt', partitions: entries } };
  });
  const groups = volume_groups.map(({ name, physical_volumes = [], logical_volumes = [] }): TinkerbellStep => {
    if (logical_volumes.some(({ opts }) => opts?.length)) throw new NeedsContainer(`the volumes of ${name} have opts`);
    const volumes = logical_volumes.map((volume) => ({ name: volume.name, size: sizeOf(volume.size ?? 0) }));
    const members = physical_volumes.map((path) => call.volume(path));
    return { uses: 'lvm', about: name, with: { group: name, members, volumes } };
  });
  return [...tables, ...groups];
}

function format({ filesystems = [] }: Storage, call: Call): TinkerbellStep[] {
  return filesystems.map(({ mount: { device = '', format: filesystem, create } = {} }) => ({
    uses: 'format',
    about: device,
    with: { ...call.volume(device), filesystem, options: create?.options },
  }));
}

function wipe({ disks = [] }: Storage, call: Call): TinkerbellStep[] {
  return disks.map(({ device = '' }) => ({ uses: 'wipe', about: device, with: { disk: call.wholeDisk(device) } }));
}

const VERBS = new Map(Object.entries({ partition, format, wipe }));

/** rootio fetches the machine's storage metadata from the server. Ingot reads it once, when the workflow is created. */
export function rootio(call: Call): TinkerbellStep[] {
  call.ignore('MIRROR_HOST', 'METADATA_SERVICE_PORT', 'MBR');
  const storage = resourceOf(call.machine).spec.metadata?.instance?.storage ?? {};
  const verb = call.action.command?.join(' ') ?? '';
  // rootio's mounts end with its container, so `mount` has no lasting effect.
  if (verb === 'mount' || verb === 'version') return [{ uses: 'noop', with: {} }];
  const steps = VERBS.get(verb)?.(storage, call);
  if (!steps) throw new NeedsContainer('its command is not partition, format, mount or wipe');
  if (steps.length > 0) return steps;
  call.warnings.push(`${call.machine.name} has nothing to ${verb} in its metadata.instance.storage`);
  return [{ uses: 'noop', with: {} }];
}
