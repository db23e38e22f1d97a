import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { efiSuffix } from '../../../contract/schema/boot-image.ts';
import { cidrOf, isOnSubnet, subnetOf } from '../../../contract/schema/subnets.ts';
import type { BootClient } from '../decision.ts';
import { FAILURE, HTTP_ROOT, machinePath } from '../paths.ts';
import {
  type AgentBoot,
  announcement,
  type FallThrough,
  type IsoBoot,
  kernelArguments,
  type Language,
} from './agent-boot.ts';

const MAX_NICS = 16;
/** A marker file, by which GRUB recognises the ISO that it was started from. */
export const ISO_MARK = 'ingot-iso';

const script = (...lines: string[]): string => [...lines, ''].join('\n');

/** No URL, kernel argument or announcement can hold a single quote. */
const quote = (text: string): string => `'${text}'`;
const echo = (text: string): string => `echo ${quote(announcement(text))}`;

/** A URL as GRUB names a file: (http,HOST:PORT)/PATH. */
const file = (url: string): string => quote(url.replace(/^http:\/\/([^/]+)/, '(http,$1)'));

/** The first script that GRUB reads, by TFTP or HTTP. It is the same for all, and asks again with the MAC. */
export function grubEntry(bootUrl: string): string {
  return script(
    'if [ "$grub_cpu" = arm64 ]; then set arch=aarch64; else set arch=x86_64; fi',
    `source ${file(`${bootUrl}${HTTP_ROOT}`)}"/$net_default_mac/$arch/uefi/boot.cfg"`,
    'sleep 15',
    'reboot',
  );
}

/**
 * Starts the first disk that has a default loader. GRUB's `exit` reports success, on which UEFI may stop at its menu.
 * Beside shim's fallback, that loader would put the disk first in the boot order, so the system's own shim is taken.
 */
function bootFromDisk(arch: BootClient['arch']): string[] {
  const suffix = efiSuffix[arch];
  const loader = `$part/EFI/BOOT/BOOT${suffix.toUpperCase()}.EFI`;
  return [
    // With this module GRUB starts a program behind shim's back. Ingot's shim would then stay, and judge the system's
    // kernel in place of the system's own shim.
    'rmmod peimage',
    'for part in (hd*,*); do',
    `  if [ -f ${loader} -a ! -f $part/${ISO_MARK} ]; then`,
    '    set root=$part',
    `    if [ -f /EFI/BOOT/fb${suffix}.efi ]; then`,
    '      for vendor in /EFI/*; do',
    `        for shim in "$vendor/shim${suffix}.efi" "$vendor/shim.efi"; do`,
    '          if [ -f "$shim" -a "$vendor" != /EFI/BOOT -a "$vendor" != /EFI/boot ]; then chainloader "$shim"; boot; fi',
    '        done',
    '      done',
    '    fi',
    `    chainloader ${loader}; boot`,
    '  fi',
    'done',
    'exit',
  ];
}

function disk({ arch }: BootClient, reason: string, how: FallThrough): string {
  return script(echo(`going on to the disk, because ${reason}`), ...(how === 'exit' ? ['exit'] : bootFromDisk(arch)));
}

function agent(boot: AgentBoot): string {
  const { manifest, base } = boot;
  return script(
    echo(`starting the agent on ${boot.name}`),
    `if linux ${file(`${base}/${manifest.kernel.name}`)} ${kernelArguments(boot).map(quote).join(' ')}; then`,
    `  if initrd ${manifest.initrds.map(({ name }) => file(`${base}/${name}`)).join(' ')}; then boot; fi`,
    'fi',
    `source ${file(`${base}/${FAILURE}`)}`,
    echo('the agent did not start, trying again in 15 seconds'),
    'sleep 15',
    // Asking again ends the loop once the workflow has ended.
    `source ${file(`${base}/${boot.script}`)}`,
  );
}

function iso({ name, mac, arch, bootUrl, reservation, vlan }: IsoBoot): string {
  const { address, prefix, gateway } = reservation;
  const isOffLink = gateway && !isOnSubnet(gateway, [`${address}/${prefix}`]);
  // GRUB shows a card's MAC only once the card has an address. Nothing is sent from these addresses.
  const probes = Array.from({ length: MAX_NICS }, (_, index) => [
    `if [ -z "$card" ]; then net_add_addr probe${index} efinet${index} 169.254.0.${index + 1}; fi`,
    `if [ "$net_probe${index}_mac" = ${mac} ]; then set card=efinet${index}; fi`,
  ]);
  const url = `${bootUrl}${machinePath(mac, { arch, firmware: 'uefi' })}/iso.cfg`;
  return script(
    echo(`the ISO of ${name}, with the address ${address}/${prefix} on ${mac}`),
    ...probes.flat(),
    'if [ -z "$card" ]; then',
    `  ${echo(`no NIC here has ${mac}. This ISO is for another machine, or the firmware has not started that NIC`)}`,
    '  sleep 30',
    ...bootFromDisk(arch),
    'fi',
    `net_add_addr ingot $card ${address}`,
    ...(vlan ? [`net_set_vlan ingot ${vlan}`] : []),
    `net_add_route subnet ${cidrOf(subnetOf(`${address}/${prefix}`))} ingot`,
    ...(isOffLink ? [`net_add_route router ${gateway}/${isIpv6(address) ? 128 : 32} ingot`] : []),
    ...(gateway ? [`net_add_route default ${isIpv6(address) ? '::/0' : '0.0.0.0/0'} gw ${gateway}`] : []),
    `for try in 1 2 3 4 5 6; do source ${file(url)}; sleep 5; done`,
    ...bootFromDisk(arch),
  );
}

export const grub: Language = { agent, disk, iso };
