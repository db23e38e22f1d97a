import type { ImageFacts, KernelModule } from '../../../src/contract/protocol/image-facts.ts';
import type { Device } from './survey.ts';

export type Drivers = NonNullable<ImageFacts['drivers']>;

/** What an image lacks for a device. */
export interface Lack {
  text: string;
  /** False if the device may work all the same. */
  isFatal: boolean;
}

/** On these buses every kernel uses the same aliases and driver names. A board's own kernel may differ on the others. */
const STANDARD_BUS = /^(pci|virtio|scsi|usb|mmc):/;
/** Matching takes exponential time in the number of stars. A USB alias, which has the most, has ten. */
const MAX_STARS = 12;

/** An alias is a shell pattern (modprobe.d(5)). */
function matches(alias: string, modalias: string): boolean {
  if (!modalias.startsWith(alias.split(/[*?[]/, 1).join()) || alias.split('*').length > MAX_STARS) return false;
  const pattern = alias.replace(/\[[\dA-F-]+\]|\W/g, (part) =>
    part.length > 1 ? part : ({ '*': '.*', '?': '.' }[part] ?? `\\${part}`),
  );
  return new RegExp(`^${pattern}$`).test(modalias);
}

function lackOfModule({ name, inInitramfs, missingFirmware }: KernelModule, isNeededEarly: boolean): Lack | undefined {
  if (isNeededEarly && !inInitramfs)
    return { text: `needs the driver ${name}, which is in the image but not in its initramfs`, isFatal: true };
  if (!missingFirmware) return undefined;
  const { file, isVital } = missingFirmware;
  const effect = isVital ? 'needs' : 'works only in part without';
  return {
    text: `${effect} firmware for the driver ${name}, such as ${file}, which the image lacks`,
    isFatal: isVital,
  };
}

function lackOfDevice({ modalias, driver }: Device, drivers: Drivers, isNeededEarly: boolean): Lack | undefined {
  // The kernel lists no aliases for what is built in.
  if (drivers.builtIn.includes(driver)) return undefined;
  const namesake = drivers.modules.find(({ name }) => name === driver);
  const candidates = drivers.modules.filter(({ aliases }) => aliases.some((alias) => matches(alias, modalias)));
  // Only a PCI driver has a list of its devices that is complete, and that differs between versions.
  if (namesake && !modalias.startsWith('pci:')) candidates.push(namesake);
  if (candidates.length === 0) {
    const lack = namesake ? "but the image's version of it does not know this device" : 'which the image lacks';
    return { text: `needs the driver ${driver}, ${lack}`, isFatal: STANDARD_BUS.test(modalias) };
  }
  const lacks = candidates.map((module) => lackOfModule(module, isNeededEarly));
  return lacks.includes(undefined) ? undefined : (lacks.find((lack) => !lack?.isFatal) ?? lacks[0]);
}

/** What the image lacks for a row of devices, from a disk or a port upwards. `isNeededEarly`: before the root is mounted. */
export function lacksOf(devices: Device[], drivers: Drivers, isNeededEarly: boolean): Lack[] {
  const standard = devices.filter(({ modalias }) => STANDARD_BUS.test(modalias));
  // Without PCI, the controller is part of the board. The buses above it are built into any kernel that can run there.
  const onBoard = devices.some(({ modalias }) => modalias.startsWith('pci:'))
    ? undefined
    : devices.find((device) => !standard.includes(device));
  const lacks = [...standard, ...(onBoard ? [onBoard] : [])].flatMap((device) => {
    const lack = lackOfDevice(device, drivers, isNeededEarly && !drivers.unreadInitramfs);
    return lack ? [{ device, lack }] : [];
  });
  // A chain of USB hubs has one driver.
  const byText = new Map(lacks.map((each) => [each.lack.text, each]));
  return [...byText.values()].map(({ device, lack }) => ({ ...lack, text: `${device.description} ${lack.text}` }));
}
