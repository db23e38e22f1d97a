import type { ImageFacts } from '../../../src/contract/protocol/image-facts.ts';
import type { BootCheck, Link } from '../../../src/contract/protocol/machine.ts';
import { sectorSizeProblem } from '../../../src/imaging/layout.ts';
import { type Drivers, lacksOf } from './drivers.ts';
import type { Device, Port, Survey } from './survey.ts';

/** One way in which an image does not suit a machine. */
export interface Finding {
  text: string;
  remedy: string;
  /** The system would not start, or could not be reached. */
  isFatal: boolean;
  /** An action that changes the written system could cure it. */
  isCurable: boolean;
}

export interface Target {
  survey: Omit<Survey, 'devicesOf'>;
  /** Absent if an earlier action has yet to make it. */
  disk?: { device: string; sectorSize: number; devices: Device[] };
}

type Fault = Pick<Finding, 'text' | 'isFatal'> & Partial<Finding>;

const FIRMWARE_NAMES = { bios: 'BIOS', uefi: 'UEFI' };

/** The package that has the drivers of physical servers, for each family of distributions. */
function driverRemedy({ release = '' }: ImageFacts['system']): string {
  const build = (name: string): string => `Build an image with the drivers of real servers: ingot image build ${name}`;
  if (/^(debian|ubuntu)-[\d.]+$/.test(release)) return build(release);
  const isRedHat = /^(rocky|almalinux|rhel|centos|fedora|ol)-/.test(release);
  const add = isRedHat
    ? 'Add kernel-modules and linux-firmware to the image, and run dracut --no-hostonly in it'
    : "Add the distribution's full kernel and firmware to the image, with every disk driver in its initramfs";
  return `${add}, or use another image, such as that of: ingot image build debian-13`;
}

function processorFindings({ arch, cpuLevel = 1 }: ImageFacts['system'], { survey }: Target): Finding[] {
  const fatal = (text: string, remedy: string): Finding[] => [{ text, remedy, isFatal: true, isCurable: false }];
  if (arch && arch !== survey.arch)
    return fatal(`the image is for ${arch}, and the machine is ${survey.arch}`, `Use an image for ${survey.arch}`);
  if (!survey.cpuLevel || cpuLevel <= survey.cpuLevel) return [];
  return fatal(
    `the image needs an x86-64-v${cpuLevel} processor, and the ${survey.cpuModel} is only v${survey.cpuLevel}`,
    'Use an older release, or a distribution that supports this processor, such as Debian or Ubuntu',
  );
}

function firmwareFindings({ firmware: modes, kernel }: ImageFacts['system'], { survey }: Target): Finding[] {
  const { firmware } = survey;
  // An image with neither a loader nor a kernel may be for a data disk.
  if (!firmware || !modes || modes.includes(firmware) || (modes.length === 0 && !kernel)) return [];
  const name = FIRMWARE_NAMES[firmware];
  const other = modes[0] && FIRMWARE_NAMES[modes[0]];
  const text = `the machine boots by ${name}, and the image has ${other ? `a loader only for ${other}` : 'no boot loader'}`;
  const remedy = `Use an image that boots by ${name}${other ? `, or switch the machine's firmware to ${other}` : ''}`;
  // parted puts boot code on a data disk too.
  return [{ text, remedy, isFatal: Boolean(kernel) || modes.includes('uefi'), isCurable: true }];
}

/** A link works if one of its ports does. */
function networkFaults(links: Link[], ports: Port[], drivers: Drivers): Fault[] {
  const faultsOf = (mac: string): Fault[] => {
    const port = ports.find((each) => each.mac === mac);
    const remedy = "Check the machine's record, or build a boot image with its driver";
    if (!port)
      return [{ text: `the port ${mac} is unchecked, because the agent does not see it`, remedy, isFatal: false }];
    return lacksOf(port.devices, drivers, false).map((lack) => ({
      ...lack,
      text: `the port ${port.name} (${mac}): ${lack.text}`,
    }));
  };
  const has = (name: string): boolean =>
    drivers.builtIn.includes(name) || drivers.modules.some((module) => module.name === name);
  return links.flatMap(({ macs, modules, isStatic }) => {
    // DHCP is on for every port of a discovered machine, cabled or not. Only the agent's own is known to lead somewhere.
    const isNeeded = isStatic || ports.some(({ mac, isInUse }) => isInUse && macs.includes(mac));
    const faults = macs.map(faultsOf);
    const isDead = faults.every((each) => each.some(({ isFatal }) => isFatal));
    return [
      ...faults.flat().map((fault) => ({ ...fault, isFatal: fault.isFatal && isDead && isNeeded })),
      ...modules
        .filter((name) => !has(name))
        .map((name) => ({
          text: `the machine's network needs the module ${name}, which the image lacks`,
          isFatal: isNeeded,
        })),
    ];
  });
}

function driverFindings({ drivers, system }: ImageFacts, { survey, disk }: Target, links: Link[]): Finding[] {
  if (!drivers) return [];
  const ofDisk = lacksOf(disk?.devices ?? [], drivers, true).map((lack) => ({
    ...lack,
    text: `the disk ${disk?.device}: ${lack.text}`,
  }));
  const remedy = driverRemedy(system);
  return [...ofDisk, ...networkFaults(links, survey.ports, drivers)].map((fault) => ({
    remedy,
    isCurable: true,
    ...fault,
  }));
}

/** Compares an image with a machine. */
export function findingsOf(
  facts: ImageFacts,
  target: Target,
  { links, kexec }: Pick<BootCheck, 'links' | 'kexec'>,
): Finding[] {
  const sectors = target.disk && sectorSizeProblem(facts.sectorSize, target.disk);
  const processor = processorFindings(facts.system, target);
  if (processor.length > 0) return processor;
  return [
    ...(sectors ? [{ ...sectors, isFatal: true, isCurable: false }] : []),
    ...(kexec ? [] : firmwareFindings(facts.system, target)),
    ...driverFindings(facts, target, links),
  ];
}
