import { isDeepStrictEqual } from 'node:util';
import { isIpv6 } from '../../contract/schema/addresses.ts';
import { contains, type Subnet, subnetOf } from '../../contract/schema/subnets.ts';
import type { NetworkRow } from '../networks/index.ts';

export interface KnownNetwork extends NetworkRow {
  subnet: Subnet;
}

/** Where a packet came in: the server's address, and the interface if the socket is tied to one. */
export interface Arrival {
  address: string;
  device?: string;
}

/** Tells which Network a request belongs to. A Network answers on its own interface and for its own relays only. */
export class NetworkDirectory {
  /** A client that chooses a DHCP server at one of these addresses has still chosen Ingot. */
  replicaAddresses: ReadonlySet<string> = new Set();
  all: readonly KnownNetwork[] = [];

  /** A Network that has not changed stays the same object, and so keeps its queues. */
  replace(rows: NetworkRow[]): void {
    this.all = rows.map(
      (row) =>
        this.all.find(({ id, spec }) => id === row.id && isDeepStrictEqual(spec, row.spec)) ?? {
          ...row,
          subnet: subnetOf(row.spec.cidr),
        },
    );
  }

  /** An interface may have one Network of each family. */
  attached({ address, device }: Arrival): KnownNetwork | undefined {
    return this.all.find(({ spec }) => device && spec.interface === device && isIpv6(spec.cidr) === isIpv6(address));
  }

  /** A relay that serves several subnets from one address names the client's subnet by `link`, an address in it. */
  ofRelay(relay: string, arrival: Arrival, link?: string): KnownNetwork | undefined {
    const listing = this.all.filter((network) => network.spec.relays?.includes(relay) && isServedAt(network, arrival));
    if (link) return listing.find(({ subnet }) => contains(subnet, link));
    return listing.length === 1 ? listing[0] : undefined;
  }

  /** The Network of a client that has an address. With `arrival`, only a Network that is served there. */
  containing(client: string, arrival?: Arrival): KnownNetwork | undefined {
    const network = this.all.find(({ subnet }) => contains(subnet, client));
    return network && (!arrival || isServedAt(network, arrival)) ? network : undefined;
  }
}

function isServedAt({ spec }: KnownNetwork, { address, device }: Arrival): boolean {
  return spec.interface ? spec.interface === device : (spec.address ?? address) === address;
}
