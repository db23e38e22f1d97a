import { z } from 'zod';
import { flag, integer, text } from '../protocol/scalars.ts';
import {
  ipAddress,
  ipAddressOrNone,
  isIpv6,
  macAddress,
  normalizePrefixed,
  prefixedAddress,
  withoutPrefix,
} from './addresses.ts';
import type { Path } from './validate.ts';

// Linux allows 15 bytes (IFNAMSIZ).
const interfaceName = text(
  z.string().regex(/^[a-z][\w.-]{0,14}$/i, 'must be a Linux interface name of 15 characters at most'),
);

const route = z.strictObject({
  to: text(
    z
      .string()
      .refine(
        (to) => to === 'default' || normalizePrefixed(to),
        'must be "default" or a subnet such as 198.51.100.0/24',
      ),
  ),
  via: ipAddress.optional().describe('The router. Without one, the subnet is on the link itself.'),
  metric: integer(0, 2 ** 31 - 1).optional(),
});

const bondModes = [
  'balance-rr',
  'active-backup',
  'balance-xor',
  'broadcast',
  '802.3ad',
  'balance-tlb',
  'balance-alb',
] as const;

const networkInterface = z.strictObject({
  name: interfaceName.optional().describe('Its name in the installed OS. Needed by bonds and VLANs and their members.'),
  mac: macAddress.optional().describe('For a physical port. Any usual spelling.'),
  bond: z
    .strictObject({
      members: z.array(interfaceName).min(1),
      mode: z.enum(bondModes).default('active-backup'),
      lacpRate: z.enum(['slow', 'fast']).optional(),
      hashPolicy: z.enum(['layer2', 'layer2+3', 'layer3+4', 'encap2+3', 'encap3+4']).optional(),
    })
    .optional(),
  vlan: z.strictObject({ id: integer(1, 4094), link: interfaceName }).optional(),
  untagged: flag.optional().describe("With true, it does not take its Network's VLAN tag."),
  address: prefixedAddress.optional().describe('Shorthand for one entry of `addresses`.'),
  addresses: z.array(prefixedAddress).optional(),
  gateway: ipAddressOrNone.optional().describe("Shorthand for a default route, or `none`. By default its Network's."),
  routes: z.array(route).optional(),
  nameservers: z.array(ipAddress).optional().describe("By default its Network's. `[]` is none."),
  search: z
    .array(text(z.string().regex(/^[\w.-]+$/, 'must be a domain name')))
    .optional()
    .describe("By default its Network's `domain`. `[]` is none."),
  mtu: integer(68, 65535).optional().describe("By default its Network's."),
  dhcp: flag.optional().describe('By default on for an interface with no address that is not in a bond.'),
  dhcp6: flag.optional().describe('Asks for an IPv6 address by DHCPv6. Off by default.'),
  acceptRa: flag.optional().describe('Whether it accepts IPv6 router advertisements. By default the OS decides.'),
});
export type NetworkInterface = z.output<typeof networkInterface>;

/** With their prefix lengths. */
export function addressesOf({ address, addresses = [] }: NetworkInterface): string[] {
  return address ? [address, ...addresses] : addresses;
}

interface Identifier {
  type: 'mac' | 'ip';
  value: string;
  /** Within the list of interfaces. */
  path: Path;
}

/** The MACs and addresses that must belong to only one machine. */
export function identifiersOf(interfaces: NetworkInterface[]): Identifier[] {
  return interfaces.flatMap(({ mac, address, addresses = [] }, index): Identifier[] => [
    ...(mac ? [{ type: 'mac', value: mac, path: [index, 'mac'] } as const] : []),
    ...(address ? [{ type: 'ip', value: withoutPrefix(address), path: [index, 'address'] } as const] : []),
    ...addresses.map(
      (each, at) => ({ type: 'ip', value: withoutPrefix(each), path: [index, 'addresses', at] }) as const,
    ),
  ]);
}

function* inconsistencies(interfaces: NetworkInterface[]): Generator<[Path, string]> {
  const seen = new Set<string>();
  for (const { value, path } of identifiersOf(interfaces)) {
    if (seen.has(value)) yield [path, `${value} is listed twice in this record`];
    seen.add(value);
  }
  const named = (name: string): NetworkInterface | undefined => interfaces.find((other) => other.name === name);
  const bonded = new Set<string>();
  for (const [index, nic] of interfaces.entries()) {
    const { name, mac, bond, vlan, routes = [] } = nic;
    if ([mac, bond, vlan].filter(Boolean).length !== 1) yield [[index], 'needs exactly one of mac, bond and vlan'];
    if (!name && (bond || vlan)) yield [[index], 'a bond or a VLAN needs a name'];
    if (name && named(name) !== nic) yield [[index, 'name'], `two interfaces are named ${name}`];
    if (vlan && (!named(vlan.link) || vlan.link === name)) {
      yield [[index, 'vlan', 'link'], `no other interface is named ${vlan.link}`];
    }
    for (const [at, member] of bond?.members.entries() ?? []) {
      const port = named(member);
      const path = [index, 'bond', 'members', at];
      if (!port?.mac) yield [path, `no interface with a MAC is named ${member}`];
      else if (bonded.has(member)) yield [path, `${member} is in a bond already`];
      else if (addressesOf(port).length > 0) yield [path, `${member} has an address; give it to the bond instead`];
      bonded.add(member);
    }
    for (const [at, { to, via }] of routes.entries()) {
      if (!via && to === 'default') yield [[index, 'routes', at, 'via'], 'is required for a default route'];
      if (via && to !== 'default' && isIpv6(to) !== isIpv6(via)) yield [[index, 'routes', at], 'mixes IPv4 and IPv6'];
    }
  }
}

export const interfacesSchema = z
  .array(networkInterface)
  .min(1)
  .max(256)
  .superRefine((interfaces, context) => {
    for (const [path, message] of inconsistencies(interfaces))
      context.addIssue({ code: 'custom', path: [...path], message });
  });
