import { getServers } from 'node:dns';
import { readFile } from 'node:fs/promises';
import { type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { urlToHttpOptions } from 'node:url';
import type { Host } from './host.ts';

// An installer starts with the port, the address and the consoles that have just worked for the agent.

/** Linux for x86-64 and arm64 cuts off the rest. */
const MAX_COMMAND_LINE = 2047;

export interface OwnBoot {
  /** Without those that only the agent's image knows. */
  args: string[];
  server: string;
  link?: Pick<NetworkInterfaceInfo, 'mac' | 'family' | 'address' | 'netmask' | 'cidr'>;
  /** Set if the address does not come from DHCPv4. */
  isStatic?: boolean;
  vlan?: string;
  gateway?: string;
  dns: string[];
}

export async function ownBoot({ inBootImage, server }: Host): Promise<OwnBoot> {
  const host = (server && urlToHttpOptions(new URL(server.bootUrl)).hostname) ?? '';
  if (!inBootImage) return { args: [], server: host, dns: [] };
  const args = (await readFile('/proc/cmdline', 'utf8')).trim().split(/\s+/);
  const parameter = (name: string): string | undefined =>
    args.findLast((each) => each.startsWith(`ingot.${name}=`))?.replace(/^.*?=/, '');
  // The boot image gives only one interface an address.
  const links = Object.values(networkInterfaces())
    .flatMap((each = []) => each)
    .filter(({ internal, scopeid }) => !internal && !scopeid);
  const link = links.find(({ family }) => (family === 'IPv6') === host.includes(':')) ?? links[0];
  return {
    args: args.filter((each) => !/^(ingot\.|initrd=|BOOT_IMAGE=)/.test(each)),
    server: host,
    link,
    isStatic: Boolean(parameter('address')) || link?.family === 'IPv6',
    vlan: parameter('vlan'),
    gateway: parameter('gateway'),
    dns: getServers(),
  };
}

/** Shell variables for installer/debian-hooks. */
export function networkFile({ server, link, isStatic, vlan, gateway, dns }: OwnBoot): string {
  const values = { server, mac: link?.mac, vlan, address: isStatic ? link?.cidr : '', gateway, dns: dns.join(' ') };
  return Object.entries(values)
    .map(([name, value]) => `${name}='${(value ?? '').replace(/[^\w.:/ -]/g, '')}'\n`)
    .join('');
}

/** In the form that both dracut and initramfs-tools read. They do not agree on IPv6 and VLANs. */
function networkArguments({ link, isStatic, vlan, gateway = '', dns }: OwnBoot): string[] {
  if (!link) return [];
  const port = `BOOTIF=01-${link.mac.replaceAll(':', '-')}`;
  if (vlan || link.family === 'IPv6') return [port];
  const fixed = [
    link.address,
    '',
    gateway,
    link.netmask,
    '',
    '',
    'none',
    ...dns.filter((each) => !each.includes(':')).slice(0, 2),
  ];
  return [port, `ip=${isStatic ? fixed.join(':') : 'dhcp'}`];
}

/** The template's arguments replace the agent's of the same name. Installers pass on what follows `---`, so consoles go last. */
export function commandLineFor(given: string[], own: OwnBoot): string {
  const nameOf = (argument: string): string => argument.replace(/=.*/, '');
  const added = [...networkArguments(own), ...own.args].filter((each) => !given.map(nameOf).includes(nameOf(each)));
  const consoles = added.filter((each) => nameOf(each) === 'console');
  const line = [...added.filter((each) => !consoles.includes(each)), ...given, ...consoles].filter(Boolean).join(' ');
  if (line.length > MAX_COMMAND_LINE)
    throw new Error(
      `the kernel's command line has ${line.length} characters, and Linux takes ${MAX_COMMAND_LINE}. Shorten args`,
    );
  return line;
}
