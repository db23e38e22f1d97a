import { isIpv6, withoutPrefix } from '../../contract/schema/addresses.ts';
import { refusal } from '../../contract/schema/errors.ts';
import type { HardwareSpec } from '../../contract/schema/hardware.ts';
import { addressesOf, type NetworkInterface } from '../../contract/schema/interfaces.ts';
import { valueAt } from '../../contract/schema/private-fields.ts';
import { isOnSubnet } from '../../contract/schema/subnets.ts';
import type { EarlierSpecs } from '../../platform/records/files/origin.ts';
import { pairItems } from '../../platform/records/merge.ts';
import { interfaceList, isDefaultRoute, leavesGateway } from '../hardware/index.ts';

// A row has one address, gateway, VLAN and MTU, while a record may have bonds, VLANs and several ports. This finds the
// interface that the row means, and changes a copy of the record's interfaces in place.

/** The network cells of a row. Undefined is an empty cell or a missing column, and null is a removal. */
export interface Wiring {
  /** The first is the port that the other fields are about. */
  macs: string[];
  address?: string | null;
  gateway?: string | null;
  nameservers?: string[] | null;
  mtu?: number | null;
  vlan?: number | null;
}

const hasAddress = (nic: NetworkInterface, address: string): boolean =>
  addressesOf(nic).map(withoutPrefix).includes(withoutPrefix(address));
export const isStatic = (nic: NetworkInterface): boolean => addressesOf(nic).length > 0;

/** Finds, adds or replaces the port of each MAC, and returns the first port. */
function placePorts(nics: NetworkInterface[], { macs, address }: Wiring, last: unknown): NetworkInterface {
  const given = macs.map((mac, index) => (index === 0 && address ? { mac, address } : { mac }));
  const ports = pairItems(interfaceList, given, nics, last).map((at, index) =>
    Object.assign(nics[at ?? nics.push({}) - 1] as NetworkInterface, { mac: macs[index] }),
  );
  return ports[0] as NetworkInterface;
}

/** A port's bond, or else the port, and the VLANs on that. */
function linkOf(nics: NetworkInterface[], port: NetworkInterface): [NetworkInterface, ...NetworkInterface[]] {
  const link = nics.find(({ bond }) => port.name && bond?.members.includes(port.name)) ?? port;
  return [link, ...nics.filter(({ vlan }) => vlan && vlan.link === link.name)];
}

/** The "carrier": the interface that has the row's address, or else the one on which the port's address belongs. */
function carrierOf(nics: NetworkInterface[], port: NetworkInterface, row: Wiring): NetworkInterface {
  const [link, ...vlans] = linkOf(nics, port);
  const holder = nics.find((nic) => row.address && hasAddress(nic, row.address));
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
const baseOf = (nics: NetworkInterface[], nic: NetworkInterface): NetworkInterface =>
  nics.find(({ name }) => nic.vlan && name === nic.vlan.link) ?? nic;

/** Splits a port whose addresses belong on a tagged VLAN into two interfaces: the port and the VLAN. */
export function onVlan(port: NetworkInterface, id: number, index: number): NetworkInterface[] {
  const { mac, mtu, name = `nic${index}`, ...addressing } = port;
  return [
    { name, mac, mtu, dhcp: false },
    { name: `${name.length > 10 ? `nic${index}` : name}.${id || 0}`, vlan: { id, link: name }, mtu, ...addressing },
  ];
}

/** Puts the carrier's addresses on this VLAN, or with null on none, and returns the interface that now has them. */
function retag(nics: NetworkInterface[], carrier: NetworkInterface, id: number | null): NetworkInterface {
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

/** Replaces the carrier's first address of the same family. With null, the carrier is left with DHCP. */
function setAddress(nics: NetworkInterface[], carrier: NetworkInterface, address: string | null): void {
  if (address === null) {
    storeAddresses(carrier, []);
    carrier.dhcp ||= undefined;
    return;
  }
  const isOther = (each: string): boolean => withoutPrefix(each) !== withoutPrefix(address);
  for (const nic of nics.filter((each) => each !== carrier && hasAddress(each, address)))
    storeAddresses(nic, addressesOf(nic).filter(isOther));
  const all = addressesOf(carrier);
  if (all.length === 0 && carrier.dhcp) carrier.dhcp = undefined;
  const before = all.find((each) => !isOther(each)) ?? all.find((each) => isIpv6(each) === isIpv6(address));
  if (before !== address)
    storeAddresses(carrier, before ? all.map((each) => (each === before ? address : each)) : [...all, address]);
}

/** A record may spell its gateway as a default route. */
function setGateway(carrier: NetworkInterface, gateway: string | null): void {
  const route = carrier.routes?.find(
    (each) => isDefaultRoute(each) && isIpv6(each.via ?? '') === isIpv6(gateway ?? ''),
  );
  if (gateway && gateway !== 'none' && route && !carrier.gateway) route.via = gateway;
  else carrier.gateway = gateway ?? undefined;
}

/** An address without a netmask keeps its stored prefix, or takes its Network's or that of the address it replaces. */
function withPrefix(address: string, nics: NetworkInterface[], given: NetworkInterface[]): string {
  if (address.includes('/')) return address;
  const [own, completed] = [nics.flatMap(addressesOf), given.flatMap(addressesOf)];
  const model =
    [...own, ...completed].find((each) => each.includes('/') && withoutPrefix(each) === address) ??
    own.find((each) => isOnSubnet(address, [each]));
  if (model) return `${address}/${model.split('/')[1]}`;
  const hint = 'Give it a netmask column, write it as ADDRESS/24, or apply its Network first';
  throw refusal('invalid', [{ message: `${address} has no netmask, and is in no Network`, hint }]);
}

/** Whether this spreadsheet gave the machine this VLAN at its last import, and no file of records names it. */
function isVlanFromSheet({ vlan }: NetworkInterface, { lastApplied, otherSources }: EarlierSpecs): boolean {
  const namesVlan = (spec: unknown): boolean =>
    (Object(spec) as Partial<HardwareSpec>).interfaces?.some((nic) => nic.vlan?.id === vlan?.id) ?? false;
  return vlan !== undefined && valueAt(lastApplied, ['netboot', 'vlan']) === vlan.id && !otherSources.some(namesVlan);
}

/** Applies the row to `nics`. Returns the interface fields that the row names now, and those of its last import. */
export function rewire(
  nics: NetworkInterface[],
  row: Wiring,
  given: NetworkInterface[],
  past: EarlierSpecs,
  isListing: boolean,
) {
  const port = placePorts(nics, row, valueAt(past.lastApplied, ['interfaces']));
  // A listing shows the first static address, wherever that is.
  const listed = isListing && !nics.some((nic) => row.address && hasAddress(nic, row.address)) && nics.find(isStatic);
  let carrier = listed || carrierOf(nics, port, row);
  if (row.vlan !== undefined || isVlanFromSheet(carrier, past)) carrier = retag(nics, carrier, row.vlan ?? null);
  const base = baseOf(nics, carrier);
  const address = row.address && withPrefix(row.address, nics, given);
  const before = { ...carrier };
  if (address !== undefined) setAddress(nics, carrier, address);
  if (leavesGateway(before, carrier)) carrier.gateway = undefined;
  const gateway = isStatic(carrier) || row.gateway === 'none' ? row.gateway : undefined;
  if (gateway !== undefined) setGateway(carrier, gateway);
  if (row.nameservers !== undefined) carrier.nameservers = row.nameservers ?? undefined;
  if (row.mtu !== undefined) for (const nic of [base, carrier]) nic.mtu = row.mtu ?? undefined;

  // Bonds and VLANs are always named, so that a spreadsheet never removes one by leaving it out.
  const namedFields = ({ mtu, ...addressing }: NetworkInterface): NetworkInterface[] =>
    nics
      .filter(({ mac }) => !mac || row.macs.includes(mac))
      .map((nic) => ({
        ...(nic === carrier && addressing),
        ...(nic.mac ? { mac: nic.mac } : { name: nic.name }),
        mtu: nic === carrier || nic === base ? mtu : undefined,
      }));
  const last = (valueAt(past.lastApplied, ['interfaces']) ?? []) as NetworkInterface[];
  const { mac: _, name: __, ...lastCells }: NetworkInterface = Object.assign({}, ...last);
  return {
    interfaces: namedFields({
      address: address === carrier.address ? carrier.address : undefined,
      gateway: gateway ? carrier.gateway : undefined,
      nameservers: row.nameservers ?? undefined,
      mtu: row.mtu ?? undefined,
    }),
    // The cells of the last import are about the same interface, though its MAC or VLAN may have changed.
    lastApplied: [...namedFields(lastCells), ...last.filter(({ mac }) => mac && !row.macs.includes(mac))],
  };
}
