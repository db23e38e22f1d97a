import type { ArchitectureName } from '../../contract/schema/boot-image.ts';
import type { Accelerator } from './accelerator.ts';

const CPU: Record<Accelerator, string[]> = {
  kvm: ['-accel', 'kvm', '-cpu', 'host', '-smp', '2'],
  // The simplest model is the fastest: emulated vector instructions and Meltdown mitigations only slow the guest.
  tcg: ['-accel', 'tcg', '-cpu', 'qemu64', '-smp', '1'],
};

/** `secure` has Microsoft's keys enrolled, and Secure Boot on. */
const FIRMWARE = {
  x86_64: { code: '/usr/share/OVMF/OVMF_CODE_4M.fd', variables: '/usr/share/OVMF/OVMF_VARS_4M.fd' },
  aarch64: { code: '/usr/share/AAVMF/AAVMF_CODE.fd', variables: '/usr/share/AAVMF/AAVMF_VARS.fd' },
  secure: { code: '/usr/share/OVMF/OVMF_CODE_4M.ms.fd', variables: '/usr/share/OVMF/OVMF_VARS_4M.ms.fd' },
};

/** UEFI tries PXE over IPv4, PXE over IPv6, and then HTTP over each. These are turned off, so that the chosen one comes first. */
const DISABLED_NETBOOTS = {
  pxe: [],
  pxe6: ['IPv4PXESupport'],
  http: ['IPv4PXESupport', 'IPv6PXESupport'],
};

export const LAST_BOOT_INDEX = 99;

export interface Nic {
  model: 'virtio' | 'e1000e';
  mac: string;
  /** The tap device that connects it to the lab's network. */
  tap: string;
}

export interface Disk {
  bus: 'virtio' | 'nvme' | 'sata';
  serial: string;
  /** A raw file on the host. */
  path: string;
}

export interface VirtualHardware {
  arch: ArchitectureName;
  firmware: 'bios' | 'uefi';
  secureBoot: boolean;
  netbootsBy: keyof typeof DISABLED_NETBOOTS;
  memoryMiB: number;
  nics: Nic[];
  disks: Disk[];
  accelerator: Accelerator;
  /** UEFI's settings, which survive a power cycle. */
  nvramPath: string;
  monitorPath: string;
  /** Where its BMC takes in-band commands. A machine with a BMC has its disks first in its boot order. */
  bmc?: { host: string; port: number };
}

export function firmwareOf({ arch, secureBoot }: Pick<VirtualHardware, 'arch' | 'secureBoot'>): typeof FIRMWARE.secure {
  return FIRMWARE[secureBoot ? 'secure' : arch];
}

function boardArguments({ arch, secureBoot, accelerator }: VirtualHardware): string[] {
  if (arch === 'aarch64') return ['-machine', 'virt', '-accel', 'tcg', '-cpu', 'cortex-a57'];
  // Secure Boot's variables are guarded by System Management Mode.
  const guard = secureBoot ? ['-global', 'driver=cfi.pflash01,property=secure,value=on'] : [];
  return ['-machine', `q35,graphics=off${secureBoot ? ',smm=on' : ''}`, ...guard, ...CPU[accelerator]];
}

/** Attaches an ISO, and puts it first in the boot order. */
export function mediaArguments(path: string, as: 'cd' | 'usb-stick'): string[] {
  const drive = `if=none,id=media,format=raw,readonly=on,file=${path.replaceAll(',', ',,')}`;
  if (as === 'cd')
    return ['-drive', `${drive},media=cdrom`, '-device', 'ide-cd,id=iso,bus=ide.5,drive=media,bootindex=0'];
  return ['-drive', drive, '-device', 'qemu-xhci', '-device', 'usb-storage,id=iso,drive=media,bootindex=0'];
}

function nicArguments(
  { model, mac, tap }: Nic,
  index: number,
  { firmware }: VirtualHardware,
  netboots: boolean,
): string[] {
  const device = [model === 'virtio' ? 'virtio-net-pci' : model, `id=nic${index}`, `netdev=net${index}`, `mac=${mac}`];
  // Index 0 is reserved for an ISO, or for a kernel that QEMU starts directly.
  if (index === 0) device.push(`bootindex=${netboots ? 1 : LAST_BOOT_INDEX}`);
  // OVMF drives virtio by itself, and then netboots as a server's firmware does, with no iPXE in ROM.
  if (index > 0 || (firmware === 'uefi' && model === 'virtio')) device.push('romfile=');
  return ['-netdev', `tap,id=net${index},ifname=${tap},script=no,downscript=no`, '-device', device.join(',')];
}

function diskArguments({ bus, serial, path }: Disk, index: number): string[] {
  const device = { virtio: 'virtio-blk-pci', nvme: 'nvme', sata: `ide-hd,bus=ide.${index}` }[bus];
  return [
    ...['-drive', `if=none,id=disk${index},format=raw,cache=unsafe,discard=unmap,file=${path.replaceAll(',', ',,')}`],
    ...['-device', `${device},drive=disk${index},serial=${serial},bootindex=${index + 2}`],
  ];
}

function bmcArguments({ host, port }: { host: string; port: number }): string[] {
  return [
    ...['-chardev', `socket,id=ipmi,host=${host},port=${port},reconnect=1`],
    ...['-device', 'ipmi-bmc-extern,id=bmc,chardev=ipmi', '-device', 'isa-ipmi-kcs,bmc=bmc'],
  ];
}

/** With `netboots` the first NIC boots before the disks, else after them. The serial console is QEMU's stdin and stdout. */
export function qemuArguments(hardware: VirtualHardware, netboots = true): string[] {
  const { firmware, memoryMiB, nics, disks, netbootsBy, nvramPath, monitorPath } = hardware;
  const flash = [`readonly=on,file=${firmwareOf(hardware).code}`, `file=${nvramPath}`];
  return [
    ...[...boardArguments(hardware), '-m', String(memoryMiB)],
    ...DISABLED_NETBOOTS[netbootsBy].flatMap((name) => ['-fw_cfg', `name=opt/org.tianocore/${name},string=no`]),
    ...['-nodefaults', '-display', 'none', '-serial', 'stdio', '-monitor', `unix:${monitorPath},server=on,wait=off`],
    // OVMF's network stack does not start without a source of randomness.
    ...['-device', 'virtio-rng-pci'],
    ...(firmware === 'uefi' ? flash.flatMap((drive) => ['-drive', `if=pflash,format=raw,${drive}`]) : []),
    ...nics.flatMap((nic, index) => nicArguments(nic, index, hardware, netboots)),
    ...disks.flatMap(diskArguments),
    ...(hardware.bmc ? bmcArguments(hardware.bmc) : []),
  ];
}
