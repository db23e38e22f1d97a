import { subnetOf, toAddress } from '../networks/ipv4.ts';
import type { DhcpServerName } from '../schema/network.ts';
import type { BootClient } from './decision.ts';
import { ENTRY_SCRIPT, loaderPath } from './paths.ts';

/** What the site's own DHCP server must hand out on one subnet. */
export interface SiteTarget {
  name: string;
  cidr: string;
  /** Ingot's address, for TFTP. */
  address: string;
  bootUrl: string;
}

/** By the architecture codes of DHCP option 93. */
const FIRMWARES: { label: string; codes: number[]; client: BootClient }[] = [
  { label: 'bios', codes: [0], client: { arch: 'x86_64', firmware: 'bios' } },
  { label: 'uefi', codes: [7, 9], client: { arch: 'x86_64', firmware: 'uefi' } },
];

const hex4 = (code: number): string => code.toString(16).padStart(4, '0');

function dnsmasq({ name, cidr, address, bootUrl }: SiteTarget): string[] {
  return [
    `# Ingot, network ${name}. Add this to dnsmasq.conf, beside the dhcp-range for ${cidr}.`,
    "# If dnsmasq serves other subnets too, put that range's tag on each dhcp-boot line.",
    'dhcp-userclass=set:ingot-ipxe,iPXE',
    ...FIRMWARES.flatMap(({ label, codes, client }) => [
      ...codes.map((code) => `dhcp-match=set:ingot-${label},option:client-arch,${code}`),
      `dhcp-boot=tag:ingot-${label},tag:!ingot-ipxe,${loaderPath(client)},,${address}`,
    ]),
    `dhcp-boot=tag:ingot-ipxe,${bootUrl}${ENTRY_SCRIPT},,${address}`,
  ];
}

function kea({ name, cidr, address, bootUrl }: SiteTarget): string[] {
  const isIpxe = "substring(option[77].hex, 0, 4) == 'iPXE'";
  const kind = (label: string, test: string, file: string): object => ({
    name: `ingot-${name}-${label}`,
    test,
    'next-server': address,
    'boot-file-name': file,
  });
  const classes = [
    kind('ipxe', isIpxe, bootUrl + ENTRY_SCRIPT),
    ...FIRMWARES.map(({ label, codes, client }) => {
      const matches = codes.map((code) => `option[93].hex == 0x${hex4(code)}`).join(' or ');
      return kind(label, `not (${isIpxe}) and (${matches})`, loaderPath(client));
    }),
  ];
  return [
    `// Ingot, network ${name}. Add this to "Dhcp4" in kea-dhcp4.conf.`,
    `// Classes hold for every subnet. To keep them to ${cidr}, mark them "only-if-required" and require them there.`,
    `"client-classes": ${JSON.stringify(classes, null, 2)}`,
  ];
}

function isc({ name, cidr, address, bootUrl }: SiteTarget): string[] {
  const { first, mask } = subnetOf(cidr);
  const matches = (code: number): string => `option ingot-arch = ${hex4(code).replace(/../, '$&:')}`;
  return [
    `# Ingot, network ${name}. Add the first line to dhcpd.conf, and the rest to your declaration of this subnet.`,
    'option ingot-arch code 93 = unsigned integer 16;',
    `subnet ${toAddress(first)} netmask ${mask} {`,
    `  next-server ${address};`,
    '  if exists user-class and option user-class = "iPXE" {',
    `    filename "${bootUrl}${ENTRY_SCRIPT}";`,
    ...FIRMWARES.flatMap(({ codes, client }) => [
      `  } elsif ${codes.map(matches).join(' or ')} {`,
      `    filename "${loaderPath(client)}";`,
    ]),
    '  }',
    '}',
  ];
}

/** Settings that make the site's DHCP server send netbooting machines to Ingot. */
export function siteConfig(server: DhcpServerName, target: SiteTarget): string {
  return `${{ dnsmasq, kea, isc }[server](target).join('\n')}\n`;
}
