import { type Accelerator, acceleratorArguments } from './accelerator.ts';

export const ovmf = { code: '/usr/share/OVMF/OVMF_CODE_4M.fd', variables: '/usr/share/OVMF/OVMF_VARS_4M.fd' };

export const LAST_BOOT_INDEX = 99;

export interface Nic {
  model: 'virtio' | 'e1000e';
  mac: string;
  /** Its end in the lab's network. */
  tap: string;
}

export interface Disk {
  bus: 'virtio' | 'nvme' | 'sata';
  serial: string;
  /** A raw file on the host. */
  path: string;
}

export interface VirtualHardware {
  firmware: 'bios' | 'uefi';
  memoryMiB: number;
  nics: Nic[];
  disks: Disk[];
  accelerator: Accelerator;
  /** UEFI's settings, which outlast a power cycle. */
  nvramPath: string;
  monitorPath: string;
  /** Where its BMC takes in-band commands. A machine with a BMC has its disks first in its boot order. */
  bmc?: { host: string; port: number };
}

function nicArguments(
  { model, mac, tap }: Nic,
  index: number,
  { firmware }: VirtualHardware,
  netboots: boolean,
): string[] {
  const device = [model === 'virtio' ? 'virtio-net-pci' : model, `id=nic${index}`, `netdev=net${index}`, `mac=${mac}`];
  // Index 0 is left for a kernel that QEMU is given to start.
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

/** A machine that tries its first NIC before its disks, or after them, with its serial console on QEMU's standard streams. */
export function qemuArguments(hardware: VirtualHardware, netboots = true): string[] {
  const { firmware, memoryMiB, nics, disks, accelerator, nvramPath, monitorPath } = hardware;
  const flash = [`readonly=on,file=${ovmf.code}`, `file=${nvramPath}`];
  return [
    ...['-machine', 'q35,graphics=off', '-m', String(memoryMiB), ...acceleratorArguments[accelerator]],
    ...['-nodefaults', '-display', 'none', '-serial', 'stdio', '-monitor', `unix:${monitorPath},server=on,wait=off`],
    // OVMF's network stack does not start without a source of randomness.
    ...['-device', 'virtio-rng-pci'],
    ...(firmware === 'uefi' ? flash.flatMap((drive) => ['-drive', `if=pflash,format=raw,${drive}`]) : []),
    ...nics.flatMap((nic, index) => nicArguments(nic, index, hardware, netboots)),
    ...disks.flatMap(diskArguments),
    ...(hardware.bmc ? bmcArguments(hardware.bmc) : []),
  ];
}
