import { normalizeMac } from '../../contract/schema/addresses.ts';
import { architectureNames, efiSuffix } from '../../contract/schema/boot-image.ts';
import type { BootClient } from './decision.ts';

// TFTP and HTTP requests carry no MAC, so DHCP puts the MAC into the file names that it hands out.

export const HTTP_ROOT = '/netboot';
/** For a DHCP server that gives every machine the same URL. The script there asks again, by MAC. */
export const ENTRY_SCRIPT = `${HTTP_ROOT}/boot.ipxe`;
/** Where GRUB looks for its entry script, grub.cfg. This path is part of Debian's signed build. */
export const GRUB_ROOT = '/grub';

/** A machine's script, by its language and by whether the machine has its address from an ISO. */
export const SCRIPTS = {
  'boot.ipxe': { signed: false, fromIso: false },
  'boot.cfg': { signed: true, fromIso: false },
  'iso.ipxe': { signed: false, fromIso: true },
  'iso.cfg': { signed: true, fromIso: true },
};
export type ScriptName = keyof typeof SCRIPTS;
export const SCRIPT: ScriptName = 'boot.ipxe';
/** The file that a script fetches to report that it could not start the kernel. */
export const FAILURE = 'failed';

/** The UEFI loader is iPXE or shim, depending on the boot decision. */
const LOADERS = { bios: 'ipxe.kpxe', uefi: 'boot.efi' };

const dashed = (mac: string): string => mac.replaceAll(':', '-');

/** Where one machine's script, kernel and initrds are, on the boot address. */
export function machinePath(mac: string, { arch, firmware }: { arch: string; firmware: string }): string {
  return `${HTTP_ROOT}/${dashed(mac)}/${arch}/${firmware}`;
}

/** For TFTP, and below HTTP_ROOT for HTTP. */
export function loaderPath({ arch, firmware }: BootClient, mac?: string): string {
  return `${mac ? `${dashed(mac)}/` : ''}${arch}/${LOADERS[firmware]}`;
}

export function parseClient(arch: string | undefined, firmware: string | undefined): BootClient | undefined {
  const known = architectureNames.find((each) => each === arch);
  return known && (firmware === 'bios' || firmware === 'uefi') ? { arch: known, firmware } : undefined;
}

/** A loader's path is only ever matched, never joined to a directory. `client` is absent if it names no loader. */
export function parseLoaderPath(path: string): { mac?: string; client?: BootClient; isGrub?: boolean } {
  // Some UEFI firmware appends 0xff to the name, and shim doubles a slash.
  const parts = path.replace(/\xff$/, '').split('/').filter(Boolean);
  const mac = normalizeMac(parts[0] ?? '');
  const [arch, name, ...more] = parts.slice(mac ? 1 : 0);
  if (more.length > 0) return { mac };
  const uefi = parseClient(arch, 'uefi');
  if (uefi && name === `grub${efiSuffix[uefi.arch]}.efi`) return { mac, client: uefi, isGrub: true };
  return { mac, client: parseClient(arch, Object.entries(LOADERS).find(([, loader]) => loader === name)?.[0]) };
}
