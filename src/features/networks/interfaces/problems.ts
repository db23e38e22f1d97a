import ipaddr from 'ipaddr.js';
import { isIpv6, withoutPrefix } from '../../../contract/schema/addresses.ts';
import type { Problem } from '../../../contract/schema/errors.ts';
import { addressesOf, identifiersOf, type NetworkInterface } from '../../../contract/schema/interfaces.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import {
  cidrOf,
  contains,
  hostsOf,
  isLinkLocal6,
  isOnSubnet,
  subnetOf,
  toNumber,
} from '../../../contract/schema/subnets.ts';
import { fieldName, type Path } from '../../../contract/schema/validate.ts';
import { MIN_IPV6_MTU } from '../rules.ts';
import { type CompleteInterface, completeInterfaces } from './complete.ts';
import { isDefault } from './routes.ts';
import { bondOf, inNetwork, usesDhcp, type Wiring } from './tagging.ts';

// These rules are not in the schema, so that a stored record which breaks one can still be read and applied unchanged.

export interface SiteNetwork {
  name: string;
  spec: NetworkSpec;
  /** Where replicas serve it. */
  servers?: string[];
}

type Reason = [message: string, hint?: string];
type Fault = [Path, ...Reason];

const RESERVED_NAMES = /^(lo|all|default|renderer|ingot-port\d+)$/;

/** Why no host on this subnet can have the address. */
function unusable(address: string, prefixed?: string): string | undefined {
  const range = ipaddr.parse(address).range();
  if (['multicast', 'unspecified', 'broadcast', 'ipv4Mapped'].includes(range)) return `${address} is no host's address`;
  const subnet = prefixed && subnetOf(prefixed);
  if (!subnet || !contains(subnet, address) || contains(hostsOf(subnet), address)) return undefined;
  return `${address} is the ${toNumber(address) === subnet.first ? 'subnet' : 'broadcast'} address of ${cidrOf(subnet)}`;
}

function addressFault(prefixed: string, networks: SiteNetwork[]): Reason | undefined {
  const address = withoutPrefix(prefixed);
  const { prefix } = subnetOf(prefixed);
  const network = networks.find(({ spec }) => inNetwork(spec, address));
  const reason = unusable(address, network?.spec.cidr) ?? unusable(address, prefixed);
  const hint = 'Give the machine another address';
  if (reason) return [reason, hint];
  if (prefix === 0) return [`${prefixed} would put every address on this link`, "Give the subnet's prefix length"];
  for (const { name, spec, servers = [] } of networks) {
    if (address === spec.gateway) return [`${address} is the gateway of the network ${name}`, hint];
    if (spec.relays?.includes(address)) return [`${address} is a DHCP relay of the network ${name}`, hint];
    if (address === spec.address || servers.includes(address))
      return [`${address} is the Ingot server's own address for the network ${name}`, hint];
  }
  const isInside = ({ spec }: SiteNetwork): boolean =>
    prefix < subnetOf(spec.cidr).prefix && isOnSubnet(withoutPrefix(spec.cidr), [prefixed]);
  const inner = network ? isInside(network) && network : networks.find(isInside);
  if (!inner) return undefined;
  return [
    `${prefixed} is wider than the network ${inner.name}, ${inner.spec.cidr}`,
    network ? `Write ${address}/${subnetOf(inner.spec.cidr).prefix}` : "Give its own subnet's prefix length",
  ];
}

function routerFault(via: string, nic: NetworkInterface, all: NetworkInterface[]): Reason | undefined {
  const own = addressesOf(nic);
  if (all.flatMap(addressesOf).map(withoutPrefix).includes(via))
    return [`${via} is this machine's own address, so it cannot be its router`];
  const reason = [undefined, ...own].map((prefixed) => unusable(via, prefixed)).find(Boolean);
  if (reason || ipaddr.parse(via).range() === 'loopback') return [reason ?? `${via} is no router's address`];
  if (isLinkLocal6(via) || isOnSubnet(via, own)) return undefined;
  const other = all.find((each) => isOnSubnet(via, addressesOf(each)));
  if (other) return [`${via} is on the subnet of ${other.name ?? other.mac}`, 'Write it on that interface'];
  return undefined;
}

function familyFault(target: string, nic: NetworkInterface, all: NetworkInterface[]): Reason | undefined {
  const ipv6 = isIpv6(target);
  if (addressesOf(nic).some((own) => isIpv6(own) === ipv6) || (ipv6 ? nic.dhcp6 : usesDhcp(nic, all))) return undefined;
  return [
    `${target} cannot be reached from an interface with no IPv${ipv6 ? 6 : 4} address`,
    `Give it one, or ${ipv6 ? 'dhcp6' : 'dhcp'}: true`,
  ];
}

function* linkFaults(nic: NetworkInterface, all: NetworkInterface[]): Generator<Fault> {
  const { name = '', vlan, mtu } = nic;
  if (RESERVED_NAMES.test(name)) yield [['name'], `the name ${name} is reserved`, 'Choose another'];
  const bond = bondOf(nic, all);
  if (bond) {
    for (const field of ['dhcp', 'dhcp6', 'gateway', 'routes', 'nameservers', 'search'] as const) {
      if ([nic[field]].flat().some((value) => value && value !== 'none'))
        yield [[field], `${name} is in ${bond.name}, and so cannot have ${field}`, 'Give it to the bond'];
    }
    const common = bond.mtu ?? all.find((port) => port.mtu && bondOf(port, all) === bond)?.mtu;
    if (mtu && mtu !== common)
      yield [['mtu'], `${name} has the MTU ${mtu}, but ${bond.name} has ${common}`, 'Give it to the bond alone'];
  }
  if (!vlan) return;
  const parentOf = (each?: NetworkInterface) => all.find((other) => each?.vlan && other.name === each.vlan.link);
  const outer = bondOf({ name: vlan.link }, all);
  if (outer) yield [['vlan', 'link'], `${vlan.link} is in ${outer.name}`, `Put the VLAN on ${outer.name}`];
  const twin = all.find((other) => other.vlan?.id === vlan.id && other.vlan.link === vlan.link);
  if (twin !== nic) yield [['vlan'], `${twin?.name} is VLAN ${vlan.id} on ${vlan.link} already`];
  if (all.reduce<NetworkInterface | undefined>((each) => parentOf(each), nic))
    yield [['vlan', 'link'], `${name} is on no port, because its VLANs form a circle`];
}

/** The faults that show only after the Networks' settings have been filled in. */
function* completedFaults(machine: Wiring, networks: SiteNetwork[]): Generator<Fault> {
  const complete = completeInterfaces(machine, networks);
  const mtuOf = (name: string | undefined, depth = 0): number | undefined => {
    const nic = complete.find((each) => each.name === name);
    return nic?.mtu ?? (nic?.vlan && depth < complete.length ? mtuOf(nic.vlan.link, depth + 1) : undefined);
  };
  for (const [index, nic] of machine.interfaces.entries()) {
    const { name, mtu, vlan, untagged } = nic;
    const max = vlan && complete[index]?.mtu;
    if (mtu && max && mtu > max)
      yield [[index, 'mtu'], `the MTU ${mtu} is more than the ${max} of ${vlan.link}`, `Raise that of ${vlan.link}`];
    for (const address of addressesOf(nic)) {
      const holder = complete.find(({ addresses }) => addresses.includes(address));
      const actual = holder?.mtu ?? (holder?.vlan && mtuOf(holder.vlan.link));
      if (isIpv6(address) && actual && actual < MIN_IPV6_MTU)
        yield [[index], `${address} needs an MTU of at least ${MIN_IPV6_MTU}, and has ${actual}`];
      const tag = networks.find(({ spec }) => inNetwork(spec, address))?.spec.vlan;
      const listed = machine.interfaces.find((other) => other.vlan?.link === name && other.vlan?.id === tag);
      if (tag && listed && !untagged && !vlan)
        yield [[index], `${address} is on VLAN ${tag}`, `Give it to ${listed.name}, or write untagged: true`];
    }
  }
}

function* faults(machine: Wiring, networks: SiteNetwork[]): Generator<Fault> {
  const all = machine.interfaces;
  const prefixed = all.flatMap(addressesOf);
  const paths = identifiersOf(all).filter(({ type }) => type === 'ip');
  for (const [index, { path }] of paths.entries()) {
    const fault = addressFault(prefixed[index] as string, networks);
    if (fault) yield [path, ...fault];
  }
  for (const [index, nic] of all.entries()) {
    const routes: [Path, { to?: string; via?: string }][] = [
      [['gateway'], { via: nic.gateway === 'none' ? undefined : nic.gateway }],
      ...(nic.routes ?? []).map((route, at): [Path, typeof route] => [['routes', at], route]),
    ];
    for (const [path, { to, via }] of bondOf(nic, all) ? [] : routes) {
      const target = via ?? to;
      const fault = (via && routerFault(via, nic, all)) || (target && familyFault(target, nic, all));
      if (fault) yield [[index, ...path], ...fault];
    }
    for (const [path, ...rest] of linkFaults(nic, all)) yield [[index, ...path], ...rest];
  }
  yield* completedFaults(machine, networks);
}

/** Why these interfaces would not work, by themselves or on these Networks. */
export function interfaceProblems(machine: Wiring, networks: SiteNetwork[]): Problem[] {
  return [...faults(machine, networks)].map(([path, message, hint]) => ({
    field: fieldName(['spec', 'interfaces', ...path]),
    message,
    hint,
  }));
}

/** Such a system reaches only its own subnet. That is not an error, because only the site knows its router. */
export function lacksDefaultRoute(machine: Wiring, networks: SiteNetwork[]): boolean {
  const isMeant = machine.interfaces.some(({ gateway }) => gateway === 'none');
  const leadsOut = ({ dhcp4, dhcp6, acceptRa, routes }: CompleteInterface): boolean =>
    dhcp4 || dhcp6 || acceptRa === true || routes.some(isDefault);
  return !isMeant && !completeInterfaces(machine, networks).some(leadsOut);
}

/** The problems that only `after` has. A problem that is already stored must not block other changes. */
export function newProblems(before: Problem[], after: Problem[]): Problem[] {
  return after.filter(({ message }) => !before.some((old) => old.message === message));
}
