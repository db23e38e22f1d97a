import { hostname, networkInterfaces } from 'node:os';
import ipaddr from 'ipaddr.js';
import type { Peer } from '../../contract/protocol/wire.ts';
import { type Endpoint, formatEndpoint, isLoopback, isWildcard } from '../../contract/schema/addresses.ts';

/** Where a replica listens for machines. */
export interface ReplicaAddresses {
  hostname: string;
  /** The host's addresses, which a wildcard stands for. */
  addresses: string[];
  agent: Endpoint;
  boot: Endpoint;
}

export function ownAddresses({ agent, boot }: Pick<ReplicaAddresses, 'agent' | 'boot'>): ReplicaAddresses {
  const addresses = Object.values(networkInterfaces()).flatMap((all) => all?.map(({ address }) => address) ?? []);
  return { hostname: hostname(), addresses, agent, boot };
}

/** How many leading bits two addresses share; -1 if they are not of one family. */
function sharedBits(a: string, b: string): number {
  if (!ipaddr.isValid(a) || !ipaddr.isValid(b)) return -1;
  const [first, second] = [ipaddr.parse(a).toByteArray(), ipaddr.parse(b).toByteArray()];
  if (first.length !== second.length) return -1;
  const at = first.findIndex((byte, index) => byte !== second[index]);
  return at < 0 ? first.length * 8 : at * 8 + Math.clz32((first[at] ?? 0) ^ (second[at] ?? 0)) - 24;
}

/**
 * The other replicas, each at its address nearest to the `bootUrl` at which an agent reached this one. A wrong guess
 * costs the agent only one try, because it trusts no server without this installation's certificate.
 */
export function peersFor(bootUrl: string, others: ReplicaAddresses[]): Peer[] {
  if (others.length === 0 || !URL.canParse(bootUrl)) return [];
  const reached = new URL(bootUrl).hostname.replace(/^\[|\]$/g, '');
  return others.flatMap((other) => {
    const isUsable = (host: string): boolean =>
      !isLoopback(host) || (isLoopback(reached) && other.hostname === hostname());
    const [nearest] = other.addresses
      .filter((address) => isUsable(address) && sharedBits(address, reached) >= 0)
      .sort((a, b) => sharedBits(b, reached) - sharedBits(a, reached));
    const [address, boot] = [other.agent, other.boot].map(({ host, port }) => {
      const chosen = isWildcard(host) ? nearest : host;
      return chosen && port > 0 && isUsable(chosen) ? formatEndpoint({ host: chosen, port }) : undefined;
    });
    return address && boot ? [{ address, bootUrl: `http://${boot}` }] : [];
  });
}
