import { buildCommand } from '../../../contract/schema/boot-image.ts';
import type { Cause } from './causes.ts';
import type { Facts } from './facts.ts';

/** Why a signed loader was fetched and not heard from. */
export function untrustedShim({ arch = 'x86_64' }: Facts): Cause[] {
  return [
    {
      cause: "Its firmware does not trust Microsoft's third-party UEFI authority, which signs shim",
      remedy: 'Watch its console for "Access Denied" or "Security Violation". Allow that authority in the firmware',
    },
    {
      cause: 'Its firmware trusts only that authority of 2023, or has revoked this shim or GRUB',
      remedy: `Run "${buildCommand(arch)} --refresh", and set netboot.latestShim: true. An older system may then no longer boot under Secure Boot`,
    },
    {
      cause: 'Its firmware is U-Boot, in which shim cannot fetch GRUB',
      remedy: 'Set netboot.secureBoot: false in its record',
    },
  ].slice(0, arch === 'aarch64' ? undefined : 2);
}

export function uBootIgnoresProxy(network = 'NAME'): Cause {
  return {
    cause: 'U-Boot ignores a proxy DHCP server, unless it was built with CONFIG_SERVERIP_FROM_PROXYDHCP',
    remedy: `Have the site's DHCP server name the boot file. See "ingot network config ${network}"`,
  };
}
