import { BOOT_HINT } from '../../../contract/protocol/boot-hint.ts';
import { isIpv6, netmaskOf } from '../../../contract/schema/addresses.ts';
import { efiSuffix } from '../../../contract/schema/boot-image.ts';
import type { BootClient } from '../decision.ts';
import { FAILURE, machinePath, SCRIPT } from '../paths.ts';
import {
  type AgentBoot,
  announcement,
  type FallThrough,
  type IsoBoot,
  kernelArguments,
  type Language,
} from './agent-boot.ts';

const ISO_TRIES = 12;
/** The directories below /EFI in which distributions keep their shim. */
const VENDORS = ['ubuntu', 'debian', 'rocky', 'almalinux', 'redhat', 'centos', 'fedora', 'proxmox'];
const SUSE_VENDORS = ['opensuse', 'sles'];
/** The first disks one by one, so that an old system on a later disk does not win. 0 is any disk. */
const DRIVES = ['0x80', '0x81', '0x82', '0x83', '0'];

const script = (...lines: string[]): string => ['#!ipxe', ...lines, ''].join('\n');
const echo = (text: string): string => `echo ${announcement(text)}`;

/** An iPXE setting, which iPXE itself fills in. */
const setting = (name: string): string => `\${${name}}`;

const findFirmware = `iseq ${setting('platform')} efi && set ingot-firmware uefi || set ingot-firmware bios`;

export function entryScript(): string {
  return script(
    `iseq ${setting('buildarch')} arm64 && set ingot-arch aarch64 || set ingot-arch x86_64`,
    findFirmware,
    `chain --replace ${['netX/mac:hexhyp', 'ingot-arch', 'ingot-firmware'].map(setting).join('/')}/${SCRIPT}`,
  );
}

export function chainScript(url: string): string {
  return script(`chain --replace ${url}`);
}

const sanboot = (...options: string[]): string => `sanboot --no-describe ${options.join(' ')} ||`;

/**
 * Where a disk has shim's fallback, its default loader runs that, which puts the disk first in the boot order. A machine
 * with no BMC would never netboot again. So the loader that the agent noted comes first, then a distribution's own shim.
 */
function uefiDisk(arch: BootClient['arch']): string[] {
  const suffix = efiSuffix[arch];
  const [partition, loader] = [BOOT_HINT.partition, BOOT_HINT.loader].map((name) => setting(`efi/${name}:string`));
  const shims = [
    ...VENDORS.map((vendor) => `\\EFI\\${vendor}\\shim${suffix}.efi`),
    ...SUSE_VENDORS.map((vendor) => `\\EFI\\${vendor}\\shim.efi`),
  ];
  return [
    `isset ${loader} && ${sanboot('--drive 0', `--uuid ${partition}`, `--filename ${loader}`)}`,
    ...DRIVES.flatMap((drive) => [
      ...shims.map((shim) => sanboot(`--drive ${drive}`, `--filename ${shim}`, `--extra \\EFI\\BOOT\\fb${suffix}.efi`)),
      sanboot(`--drive ${drive}`),
    ]),
  ];
}

/**
 * After `exit`, firmware tries every other way to netboot before the disk, which can take minutes, or stops at a
 * prompt. So by default iPXE starts the disk itself: the first in BIOS, and in UEFI the one with the system.
 * After a start from an ISO it exits instead, because the first disk may be the USB stick with that ISO.
 */
function disk({ arch, firmware }: BootClient, reason: string, how: FallThrough, fromIso: boolean): string {
  const start = firmware === 'bios' ? [sanboot('--drive 0x80')] : uefiDisk(arch);
  return script(
    echo(`going on to the disk, because ${reason}`),
    ...(how === 'exit' || fromIso ? [] : start),
    // UEFI takes success to mean that booting is over, and shows its menu (UEFI 2.10, 3.1.1).
    firmware === 'bios' ? 'exit' : 'exit 1',
  );
}

function agent(boot: AgentBoot): string {
  const { manifest, base } = boot;
  const commandLine = [...manifest.initrds.map(({ name }) => `initrd=${name}`), ...kernelArguments(boot)];
  return script(
    echo(`starting the agent on ${boot.name}`),
    'imgfree',
    `kernel ${base}/${manifest.kernel.name} ${commandLine.join(' ')} || goto failed`,
    ...manifest.initrds.map(({ name }) => `initrd ${base}/${name} || goto failed`),
    'boot ||',
    ':failed',
    `imgfetch ${base}/${FAILURE}?error=${setting('errno')} ||`,
    'imgfree',
    echo('the agent did not start, trying again in 15 seconds'),
    'sleep 15',
    // Asking again ends the loop once the workflow has ended.
    `chain --replace ${base}/${boot.script}`,
  );
}

/**
 * Gives up after ISO_TRIES, so that an ISO left in the drive does not keep a machine from booting its disk.
 * `nextLoader` is the path of another iPXE on the ISO, which is started if this one does not find the NIC.
 */
function iso({ name, mac, arch, bootUrl, reservation, vlan }: IsoBoot, nextLoader?: string): string {
  const { address, prefix, gateway } = reservation;
  const [nic, index] = [setting('ingot-nic'), setting('ingot-index')];
  const settings = isIpv6(address)
    ? { ip6: address, len6: prefix, gateway6: gateway }
    : { ip: address, netmask: netmaskOf(prefix), gateway };
  const url = `${bootUrl}${machinePath(mac, { arch, firmware: setting('ingot-firmware') })}/iso.ipxe`;
  return script(
    echo(`the ISO of ${name}, with the address ${address}/${prefix} on ${mac}`),
    findFirmware,
    'set ingot-index:int32 0',
    ':next',
    `set ingot-nic net${index}`,
    'inc ingot-index',
    `isset ${setting(`${nic}/mac`)} || goto missing`,
    `iseq ${setting(`${nic}/mac`)} ${mac} || goto next`,
    ...(vlan ? [`vcreate --tag ${vlan} ${nic}`, `set ingot-nic ${nic}-${vlan}`] : []),
    `ifopen ${nic}`,
    ...Object.entries(settings).flatMap(([key, value]) => (value ? `set ${nic}/${key} ${value}` : [])),
    'set ingot-tries:int32 0',
    ':ask',
    `imgfetch --timeout 10000 --name ingot ${url} && goto answered ||`,
    'inc ingot-tries',
    `iseq ${setting('ingot-tries')} ${ISO_TRIES} && exit 1 ||`,
    'sleep 5',
    'goto ask',
    ':answered',
    'imgexec --replace ingot',
    ':missing',
    ...(nextLoader
      ? [
          echo(`the firmware offers no NIC with ${mac}, trying the drivers of iPXE`),
          sanboot('--drive 0', `--filename \\${nextLoader.replaceAll('/', '\\')}`),
          'exit 1',
        ]
      : [
          echo(`no NIC here has ${mac}. This ISO is for another machine, or iPXE has no driver for that NIC`),
          'sleep 30',
          'exit 1',
        ]),
  );
}

export const ipxe = { agent, disk, iso } satisfies Language;
