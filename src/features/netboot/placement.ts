import { isIpv6, isLoopback } from '../../contract/schema/addresses.ts';
import { IngotError } from '../../contract/schema/errors.ts';
import type { NetworkSpec } from '../../contract/schema/network.ts';
import { contains, hostsOf, subnetOf, toAddress } from '../../contract/schema/subnets.ts';
import { poolOf } from '../networks/index.ts';
import { PXE_PORT, SERVER_PORT } from './dhcp/packet.ts';
import { SERVER_PORT as DHCP6_PORT } from './dhcp6/packet.ts';
import { assignAddress, type Link, sourceAddress } from './sockets/host.ts';
import { TFTP_PORT } from './tftp/packet.ts';

export interface HostAddress {
  address: string;
  link: Link;
}

/** Where on this host a Network is served. */
export interface Placement extends HostAddress {
  /** For a Network with no `address`: the host's other addresses, to which its relays may also send. */
  others: HostAddress[];
}

export function portsOf({ cidr, dhcp }: NetworkSpec): number[] {
  if (isIpv6(cidr) && dhcp.mode === 'managed') return [DHCP6_PORT, TFTP_PORT];
  return { managed: [SERVER_PORT, TFTP_PORT], proxy: [SERVER_PORT, PXE_PORT, TFTP_PORT], external: [TFTP_PORT] }[
    dhcp.mode
  ];
}

const unavailable = (message: string): IngotError => new IngotError('unavailable', message);

function placeAttached(spec: NetworkSpec, links: Link[]): Placement {
  const link = links.find(({ name }) => name === spec.interface);
  if (!link)
    throw unavailable(
      `there is no interface ${spec.interface}; this host has ${links.map(({ name }) => name).join(', ')}`,
    );
  const subnet = subnetOf(spec.cidr);
  const own = link.addresses.map(({ address }) => address).filter((address) => contains(subnet, address));
  const address = spec.address ?? own[0];
  if (!address || !own.includes(address)) {
    const lacks = address ? `does not have the address ${address}` : `has no address in ${spec.cidr}`;
    throw unavailable(`${link.name} ${lacks}; add it, or have Ingot do so with address and assignAddress: true`);
  }
  if (!link.up) throw unavailable(`${link.name} is down; bring it up with: ip link set ${link.name} up`);
  const pool = poolOf(spec);
  const pooled = own.find((each) => pool && contains(pool, each));
  if (pooled)
    throw unavailable(`this host's address ${pooled} is inside the DHCP range; give a dhcp.range that leaves it out`);
  return { address, link, others: [] };
}

async function placeRouted(spec: NetworkSpec, links: Link[]): Promise<Placement> {
  const all = links.flatMap((link) => link.addresses.map(({ address }) => ({ address, link })));
  const destination = spec.relays?.[0] ?? toAddress(hostsOf(subnetOf(spec.cidr)).first);
  const source = await sourceAddress(destination);
  if (!source) throw unavailable(`this host has no route to ${destination}`);
  const main = all.find(({ address }) => address === (spec.address ?? source));
  if (!main) throw unavailable(`this host does not have the address ${spec.address ?? source}`);
  const isUsable = ({ address, link }: HostAddress): boolean =>
    link.up && !isLoopback(address) && isIpv6(address) === isIpv6(spec.cidr);
  return { ...main, others: spec.address ? [] : all.filter((each) => each !== main && isUsable(each)) };
}

/** Throws the reason if the Network cannot be served from this host. */
export async function placeNetwork(spec: NetworkSpec, links: Link[]): Promise<Placement> {
  return spec.interface ? placeAttached(spec, links) : placeRouted(spec, links);
}

/** Returns whether it had to change the interface. */
export async function assignIfAsked(spec: NetworkSpec, links: Link[]): Promise<boolean> {
  const link = links.find(({ name }) => name === spec.interface);
  if (!spec.assignAddress || !spec.address || !link) return false;
  if (link.up && link.addresses.some(({ address }) => address === spec.address)) return false;
  await assignAddress(link.name, spec.address, subnetOf(spec.cidr).prefix);
  return true;
}
