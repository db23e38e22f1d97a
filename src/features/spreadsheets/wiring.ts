import { isIpv6, withoutPrefix } from '../../contract/schema/addresses.ts';
import { addressesOf, type NetworkInterface } from '../../contract/schema/interfaces.ts';
import { pairItems } from '../../platform/records/merge.ts';
import { interfaceList, isDefaultRoute } from '../hardware/index.ts';
import { onVlan } from './vlan.ts';

// A row has one address, gateway, VLAN and MTU, while a record may have bonds, VLANs and several ports. This finds the
// interface that the row means, and changes a copy of the record's interfaces in place.

/** What a row says of the network. Undefined is an empty cell or no column, and null is a removal. */
export interface Wiring {
  /** The first is the port that the other fields are about. */
  macs: string[];
  address?: string | null;
  gateway?: string | null;
  nameservers?: string[] | null;
  mtu?: number | null;
  vlan?: number | null;
}

export const holds = (nic: NetworkInterface, address: string): boolean =>
  addressesOf(nic).map(withoutPrefix).includes(withoutPrefix(address));
export const isStatic = (nic: NetworkInterface): boolean => addressesOf(nic).length > 0;

/** Gives each MAC its port, adding or replacing one where need be, and returns the first. */
export function placePorts(nics: NetworkInterface[], { macs, address }: Wiring, said: unknown): NetworkInterface {
  const given = macs.map((mac, index) => (index === 0 && address ? { mac, address } : { mac }));
  const ports = pairItems(interfaceList, given, nics, said).map((at, index) =>
    Object.assign(nics[at ?? nics.push({}) - 1] as NetworkInterface, { mac: macs[index] }),
  );
  return ports[0] as NetworkInterface;
}

/** A port's bond, or else the port, and the VLANs on that. */
function linkOf(nics: NetworkInterface[], port: NetworkInterface): [NetworkInterface, ...NetworkInterface[]] {
  const link = nics.find(({ bond }) => port.name && bond?.members.includes(port.name)) ?? port;
  return [link, ...nics.filter(({ vlan }) => vlan && vlan.link === link.name)];
}

/** The interface that has the row's address, or else the one on which that port's address belongs. */
export function carrierOf(nics: NetworkInterface[], port: NetworkInterface, row: Wiring): NetworkInterface {
  const [link, ...vlans] = linkOf(nics, port);
  const holder = nics.find((nic) => row.address && holds(nic, row.address));
  const isOfLaterColumn = holder?.mac !== undefined && row.macs.indexOf(holder.mac) > 0;
  return (
    vlans.find(({ vlan }) => vlan?.id === row.vlan) ??
    (isOfLaterColumn ? undefined : holder) ??
    [link, ...vlans].find(isStatic) ??
    (link.dhcp === false ? vlans[0] : undefined) ??
    link
  );
}

/** The interface below a VLAN, and for any other the interface itself. */
export const baseOf = (nics: NetworkInterface[], nic: NetworkInterface): NetworkInterface =>
  nics.find(({ name }) => nic.vlan && name === nic.vlan.link) ?? nic;

/** Puts the carrier's addresses on this VLAN, or with null on none, and returns the interface that now has them. */
export function retag(nics: NetworkInterface[], carrier: NetworkInterface, id: number | null): NetworkInterface {
  const at = nics.indexOf(carrier);
  const { name, vlan, bond, mtu, ...addressing } = carrier;
  if (id === (vlan?.id ?? null)) return carrier;
  if (id === null) {
    nics.splice(at, 1);
    return Object.assign(baseOf(nics, carrier), { dhcp: undefined, ...addressing });
  }
  if (vlan)
    return Object.assign(carrier, {
      name: name?.replace(new RegExp(`(?<=\\D)${vlan.id}$`), `${id}`),
      vlan: { ...vlan, id },
    });
  const [link, tagged] = onVlan({ name, mtu, ...addressing }, id, at);
  nics.splice(at, 1, { ...link, bond }, tagged as NetworkInterface);
  return tagged as NetworkInterface;
}

function storeAddresses(nic: NetworkInterface, all: string[]): void {
  const isList = !nic.address && nic.addresses !== undefined;
  const rest = isList ? all : all.slice(1);
  Object.assign(nic, { address: isList ? undefined : all[0], addresses: rest.length > 0 ? rest : undefined });
  if (all.length === 0) nic.gateway = undefined;
}

/** It takes the place of the carrier's first address of its family. With null the carrier is left with DHCP. */
export function setAddress(nics: NetworkInterface[], carrier: NetworkInterface, address: string | null): void {
  if (address === null) {
    storeAddresses(carrier, []);
    carrier.dhcp ||= undefined;
    return;
  }
  const isOther = (each: string): boolean => withoutPrefix(each) !== withoutPrefix(address);
  for (const nic of nics.filter((each) => each !== carrier && holds(each, address)))
    storeAddresses(nic, addressesOf(nic).filter(isOther));
  const all = addressesOf(carrier);
  if (all.length === 0 && carrier.dhcp) carrier.dhcp = undefined;
  const before = all.find((each) => !isOther(each)) ?? all.find((each) => isIpv6(each) === isIpv6(address));
  if (before !== address)
    storeAddresses(carrier, before ? all.map((each) => (each === before ? address : each)) : [...all, address]);
}

/** A record may spell its gateway as a default route. */
export function setGateway(carrier: NetworkInterface, gateway: string | null): void {
  const route = carrier.routes?.find(
    (each) => isDefaultRoute(each) && isIpv6(each.via ?? '') === isIpv6(gateway ?? ''),
  );
  if (gateway && gateway !== 'none' && route && !carrier.gateway) route.via = gateway;
  else carrier.gateway = gateway ?? undefined;
}
