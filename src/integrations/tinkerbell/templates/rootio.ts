import type { Storage } from '../hardware/resource.ts';
import { resourceOf } from '../hardware/view.ts';
import { BadVariable, type Call, NeedsContainer, type Step } from './step.ts';

const GPT_TYPES = new Map(Object.entries({ BIOS: 'bios-boot', EFI: 'efi', SWAP: 'swap' }));
const MBR_TYPES = new Map(Object.entries({ SWAP: 'swap', FAT32: 'fat', FAT32_ACTIVE: 'fat' }));
const MEBIBYTE = 2 ** 20;

/** Ingot aligns everything to a MiB, so a size is rounded up to one. */
const share = (bytes: number): string => (bytes === 0 ? 'rest' : `${Math.ceil(bytes / MEBIBYTE)}MiB`);

function partition({ disks = [], volume_groups = [] }: Storage, call: Call): Step[] {
  const isMbr = call.get('MBR') !== undefined;
  const tables = disks.map(({ device = '', partitions = [] }): Step => {
    const disk = call.wholeDisk(device);
    if (partitions.length === 0) return { uses: 'wipe', about: device, with: { disk } };
    if (partitions.some(({ number }, index) => number !== index + 1))
      throw new BadVariable(
        undefined,
        `the partitions of ${device} in ${call.machine.name}'s storage metadata must be numbered 1, 2, 3 in order`,
      );
    const entries = partitions.map(({ label = '', size = 0 }, index) => ({
      size: share(size * 512),
      type: (isMbr ? MBR_TYPES : GPT_TYPES).get(label) ?? 'linux',
      name: (!isMbr && partitions.findIndex((other) => other.label === label) === index && label) || undefined,
      bootable: (isMbr && /^(LINUX|FAT32)_ACTIVE$/.test(label)) || undefined,
    }));
    return { uses: 'partition', about: device, with: { disk, table: isMbr ? 'mbr' : 'gpt', partitions: entries } };
  });
  const groups = volume_groups.map(({ name, physical_volumes = [], logical_volumes = [] }): Step => {
    if (logical_volumes.some(({ opts }) => opts?.length)) throw new NeedsContainer(`the volumes of ${name} have opts`);
    const volumes = logical_volumes.map((volume) => ({ name: volume.name, size: share(volume.size ?? 0) }));
    return {
      uses: 'lvm',
      about: name,
      with: { group: name, members: physical_volumes.map((path) => call.volume(path)), volumes },
    };
  });
  return [...tables, ...groups];
}

function format({ filesystems = [] }: Storage, call: Call): Step[] {
  return filesystems.map(({ mount: { device = '', format: filesystem, create } = {} }) => ({
    uses: 'format',
    about: device,
    with: { ...call.volume(device), filesystem, options: create?.options },
  }));
}

/** rootio fetches the machine's storage metadata from the server. Here it is read once, when the workflow is made. */
export function rootio(call: Call): Step[] {
  call.ignore('MIRROR_HOST', 'METADATA_SERVICE_PORT', 'MBR');
  const storage = resourceOf(call.machine).spec.metadata?.instance?.storage ?? {};
  const verb = call.action.command?.join(' ');
  // Its mounts end with its container.
  if (verb === 'mount' || verb === 'version') return [{ uses: 'noop', with: {} }];
  let steps: Step[];
  if (verb === 'partition') steps = partition(storage, call);
  else if (verb === 'format') steps = format(storage, call);
  else if (verb === 'wipe')
    steps = (storage.disks ?? []).map(({ device = '' }) => ({
      uses: 'wipe',
      about: device,
      with: { disk: call.wholeDisk(device) },
    }));
  else throw new NeedsContainer('its command is not partition, format, mount or wipe');
  if (steps.length > 0) return steps;
  call.warnings.push(`${call.machine.name} has nothing to ${verb} in its metadata.instance.storage`);
  return [{ uses: 'noop', with: {} }];
}
