import { normalizeMac } from '../schema/addresses.ts';
import { architectures, type BootClient } from './decision.ts';

// Neither TFTP nor HTTP carries a MAC, so the names that DHCP hands out do.

/** For a DHCP server that gives every machine the same URL. The script there asks again, by MAC. */
export const ENTRY_SCRIPT = '/netboot/boot.ipxe';
export const SCRIPT = 'boot.ipxe';
/** What a script fetches to say that it could not start the kernel. */
export const FAILURE = 'failed';

const LOADERS = { bios: 'ipxe.kpxe', uefi: 'ipxe.efi' };

const dashed = (mac: string): string => mac.replaceAll(':', '-');

/** Where one machine's script, kernel and initrds are, on the boot address. */
export function machinePath(mac: string, { arch, firmware }: BootClient): string {
  return `/netboot/${dashed(mac)}/${arch}/${firmware}`;
}

export function loaderPath({ arch, firmware }: BootClient, mac?: string): string {
  return `${mac ? `${dashed(mac)}/` : ''}${arch}/${LOADERS[firmware]}`;
}

export function parseClient(arch: string | undefined, firmware: string | undefined): BootClient | undefined {
  const known = architectures.find((each) => each === arch);
  return known && (firmware === 'bios' || firmware === 'uefi') ? { arch: known, firmware } : undefined;
}

/** A TFTP path is only ever matched, never joined to a directory. `client` is absent if it names no loader. */
export function parseLoaderPath(path: string): { mac?: string; client?: BootClient } {
  // Some UEFI firmware appends 0xff to the name.
  const parts = path.replace(/^\/|\xff$/g, '').split('/');
  const mac = normalizeMac(parts[0] ?? '');
  const [arch, name, ...more] = parts.slice(mac ? 1 : 0);
  const firmware = Object.entries(LOADERS).find(([, loader]) => loader === name)?.[0];
  return { mac, client: more.length === 0 ? parseClient(arch, firmware) : undefined };
}
