import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { asStored, unique } from '../../../contract/schema/collections.ts';
import type { NetworkInterface } from '../../../contract/schema/interfaces.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { mtusOf } from './mtu.ts';
import { type Route, routingOf } from './routes.ts';
import { draftsOf, type InterfaceDraft, type Wiring } from './tagging.ts';

/** An interface as the installed system must set it up, independent of any program's syntax. */
export interface CompleteInterface extends Pick<NetworkInterface, 'name' | 'mac' | 'bond' | 'vlan' | 'acceptRa'> {
  /** With their prefix lengths. */
  addresses: string[];
  dhcp4: boolean;
  dhcp6: boolean;
  /** For the routes that DHCP brings, if another default route competes with them. */
  dhcpMetric?: number;
  /** What it must not take from DHCP, because its record says "none". */
  dhcpIgnores?: ('routes' | 'nameservers')[];
  routes: Route[];
  nameservers: string[];
  search: string[];
  mtu?: number;
  /** Whether the system boots without waiting for it. */
  optional: boolean;
}

function ignoredOf({ gateway, nameservers, dhcp4, dhcp6 }: InterfaceDraft): CompleteInterface['dhcpIgnores'] {
  const ignored: CompleteInterface['dhcpIgnores'] = [];
  if (gateway === 'none') ignored.push('routes');
  if (nameservers?.length === 0) ignored.push('nameservers');
  return (dhcp4 || dhcp6) && ignored.length > 0 ? ignored : undefined;
}

/** The one DHCP interface that a boot waits for. A port with no cable or no server would delay it by two minutes. */
function awaitedOf(drafts: InterfaceDraft[]): InterfaceDraft | undefined {
  if (drafts.some(({ addresses }) => addresses.length > 0)) return undefined;
  const dhcpClients = drafts.filter(({ dhcp4, dhcp6 }) => dhcp4 || dhcp6);
  return (
    dhcpClients.find(({ added }) => added) ?? dhcpClients.find(({ dhcp, dhcp6 }) => dhcp || dhcp6) ?? dhcpClients[0]
  );
}

/**
 * A machine's interfaces, completed with the settings of the Networks that contain its addresses. The record's own
 * interfaces come first, in their order. The VLANs that the Networks require follow.
 */
export function completeInterfaces(machine: Wiring, networks: readonly { spec: NetworkSpec }[]): CompleteInterface[] {
  const specs = networks.map(({ spec }) => spec);
  const drafts = draftsOf(machine, specs);
  const routing = routingOf(drafts);
  const mtus = mtusOf(drafts);
  const awaited = awaitedOf(drafts);
  return asStored(
    drafts.map((draft): CompleteInterface => {
      const { name, mac, bond, vlan, acceptRa, addresses, dhcp4, dhcp6, nameservers, search } = draft;
      // IPv4 first, since a resolver reads only three servers.
      const own = draft.networks.toSorted((a, b) => Number(isIpv6(a.cidr)) - Number(isIpv6(b.cidr)));
      return {
        ...{ name, mac, bond, vlan, addresses, dhcp4, dhcp6, acceptRa },
        dhcpIgnores: ignoredOf(draft),
        routes: [],
        ...routing.get(draft),
        nameservers: unique(nameservers ?? own.flatMap((network) => network.nameservers ?? [])),
        search: unique(search ?? own.flatMap(({ domain }) => domain ?? [])),
        mtu: mtus.get(draft),
        optional: addresses.length === 0 && draft !== awaited,
      };
    }),
  );
}
