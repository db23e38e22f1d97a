import { isIpv6, withoutPrefix } from '../../../contract/schema/addresses.ts';
import { unique } from '../../../contract/schema/collections.ts';
import type { HardwareSpec } from '../../../contract/schema/hardware.ts';
import { addressesOf, type NetworkInterface } from '../../../contract/schema/interfaces.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { contains, isOnSubnet, type Subnet, subnetOf } from '../../../contract/schema/subnets.ts';

/** An interface whose addresses are on the right link. Its routes and MTU are still as the record gave them. */
export interface InterfaceDraft extends Omit<NetworkInterface, 'address'> {
  addresses: string[];
  dhcp4: boolean;
  dhcp6: boolean;
  /** The Networks that contain its addresses. */
  networks: NetworkSpec[];
  /** A VLAN that the record does not list. */
  added?: boolean;
}

export type Wiring = Pick<HardwareSpec, 'interfaces' | 'netboot'>;

const MAX_NAME_LENGTH = 15;

// A cache, because all of a site's machines are looked up in the same Networks.
const subnets = new WeakMap<NetworkSpec, Subnet>();

export function inNetwork(network: NetworkSpec, address: string): boolean {
  const subnet = subnets.get(network) ?? subnetOf(network.cidr);
  subnets.set(network, subnet);
  return contains(subnet, withoutPrefix(address));
}

export function bondOf<T extends NetworkInterface>({ name = '' }: NetworkInterface, all: T[]): T | undefined {
  return all.find(({ bond }) => bond?.members.includes(name));
}

export function usesDhcp(nic: NetworkInterface, all: NetworkInterface[]): boolean {
  return nic.dhcp ?? (addressesOf(nic).length === 0 && !bondOf(nic, all));
}

function freeName(drafts: InterfaceDraft[], wanted: string, stem: string): string {
  let name = wanted;
  for (let count = 0; name.length > MAX_NAME_LENGTH || drafts.some((draft) => draft.name === name); count++)
    name = `${stem}${count}`;
  return name;
}

function addVlan(drafts: InterfaceDraft[], parent: InterfaceDraft, id: number): InterfaceDraft {
  // Most systems can put a VLAN only on a port that has a name.
  parent.name ??= freeName(drafts, `nic${drafts.indexOf(parent)}`, 'nic');
  const { name: link, mtu, acceptRa } = parent;
  const name = freeName(drafts, `${link}.${id}`, `vlan${id}-`);
  const empty = { addresses: [], networks: [], dhcp4: false, dhcp6: false };
  const vlan: InterfaceDraft = { name, vlan: { id, link }, mtu, acceptRa, added: true, ...empty };
  drafts.push(vlan);
  return vlan;
}

/** Moves each tagged address to a VLAN, and with it the gateway, routes and name servers that were written for it. */
function moveAddresses(drafts: InterfaceDraft[], port: InterfaceDraft, tags: (number | undefined)[]): void {
  const { addresses, gateway, routes = [], nameservers, search } = port;
  Object.assign(port, { addresses: [], gateway: undefined, routes: [], nameservers: undefined, search: undefined });
  const links = new Map(unique(tags).map((tag) => [tag, tag ? addVlan(drafts, port, tag) : port]));
  for (const [index, address] of addresses.entries()) links.get(tags[index])?.addresses.push(address);
  const all = [...links.values()];
  const linkTo = (target: string): InterfaceDraft =>
    all.find((link) => isOnSubnet(withoutPrefix(target), link.addresses)) ??
    all.find((link) => link.addresses.some((address) => isIpv6(address) === isIpv6(target))) ??
    port;
  for (const link of all) Object.assign(link, { nameservers, search, routes: [] });
  if (gateway) for (const link of gateway === 'none' ? [port, ...all] : [linkTo(gateway)]) link.gateway = gateway;
  for (const route of routes) linkTo(route.via ?? route.to).routes?.push(route);
}

/** A machine that has only DHCP is on a known VLAN if it netboots on one, or if every Network has the same tag. */
function tagDhcp(drafts: InterfaceDraft[], networks: NetworkSpec[], bootTag: number | undefined): void {
  const [shared, ...others] = new Set(networks.map(({ vlan }) => vlan));
  const tag = bootTag ?? (others.length === 0 ? shared : undefined);
  if (!tag || drafts.some(({ vlan, addresses }) => vlan || addresses.length > 0)) return;
  for (const port of drafts.filter(({ dhcp4, dhcp6, untagged }) => (dhcp4 || dhcp6) && !untagged)) {
    const { dhcp4, dhcp6, nameservers, search } = port;
    const gateway = port.gateway === 'none' ? 'none' : undefined;
    // The port keeps DHCP too, because the machine may be meant for its untagged network.
    Object.assign(addVlan(drafts, port, tag), { dhcp4, dhcp6, nameservers, search, gateway });
  }
}

/** The record's interfaces, followed by a VLAN for each tagged Network that a port or bond has an address in. */
export function draftsOf({ interfaces, netboot }: Wiring, networks: NetworkSpec[]): InterfaceDraft[] {
  const networkOf = (address: string): NetworkSpec | undefined => networks.find((each) => inNetwork(each, address));
  const drafts = interfaces.map((nic): InterfaceDraft => {
    const { address: _, ...rest } = nic;
    const addresses = [...addressesOf(nic)];
    return { ...rest, addresses, dhcp4: usesDhcp(nic, interfaces), dhcp6: nic.dhcp6 ?? false, networks: [] };
  });
  // `netboot.vlan` replaces the tag of the machine's first Network, unless it is known to mean another subnet.
  const bootTag = netboot?.vlan;
  const isElsewhere = networks.some(({ vlan }) => vlan === bootTag) || drafts.some(({ vlan }) => vlan?.id === bootTag);
  const first = interfaces.flatMap(addressesOf).map(networkOf).find(Boolean);
  const tagOf = (network: NetworkSpec): number | undefined =>
    network === first && bootTag && !isElsewhere ? bootTag : network.vlan;

  for (const port of drafts.filter(({ vlan, untagged }) => !vlan && !untagged)) {
    const holders = port.addresses.map(networkOf);
    // An address in no Network stays with the others, as the IPv6 half of a dual stack should.
    const [usual, ...others] = new Set(holders.flatMap((network) => (network ? [tagOf(network)] : [])));
    const isListed = (id?: number): boolean => drafts.some(({ vlan }) => vlan?.link === port.name && vlan?.id === id);
    const tags = holders
      .map((network) => (network ? tagOf(network) : others.length === 0 ? usual : undefined))
      .map((tag) => (isListed(tag) ? undefined : tag));
    if (tags.some(Boolean)) moveAddresses(drafts, port, tags);
  }
  tagDhcp(drafts, networks, bootTag);
  for (const draft of drafts) draft.networks = unique(draft.addresses.flatMap((each) => networkOf(each) ?? []));
  return drafts;
}
