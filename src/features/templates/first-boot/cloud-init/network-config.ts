import { isIpv6 } from '../../../../contract/schema/addresses.ts';
import { type CompleteInterface, isDefault, type Route } from '../../../networks/index.ts';
import { bondMacOf, idOf } from '../network/links.ts';

type Stanza = Record<string, unknown>;

const nonEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

function dhcpOverrides({ dhcpMetric, dhcpIgnores }: CompleteInterface): Stanza | undefined {
  if (dhcpMetric === undefined && !dhcpIgnores) return undefined;
  return {
    'route-metric': dhcpMetric,
    'use-routes': dhcpIgnores?.includes('routes') ? false : undefined,
    'use-dns': dhcpIgnores?.includes('nameservers') ? false : undefined,
  };
}

/**
 * cloud-init 25.1 writes no files for NetworkManager if the first route of an interface's second family is a default
 * route with a metric. A redundant route to that router is then put before it.
 */
function convertibleRoutes({ dhcp4, dhcp6, addresses, routes }: CompleteInterface): Route[] {
  const startsWithIpv6 = !dhcp4 && (dhcp6 || isIpv6(addresses[0] ?? ''));
  const first = routes.find(({ to }) => isIpv6(to) !== startsWithIpv6);
  if (!first?.via || !isDefault(first) || first.metric === undefined) return routes;
  return [{ to: `${first.via}/${isIpv6(first.via) ? 128 : 32}` }, ...routes];
}

function addressing(nic: CompleteInterface): Stanza {
  const { dhcp4, dhcp6, addresses, nameservers, search } = nic;
  return {
    dhcp4,
    dhcp6: dhcp6 || undefined,
    // netplan would identify itself by a DUID, and so get another lease than the one that the machine netbooted with.
    'dhcp-identifier': dhcp4 ? 'mac' : undefined,
    'dhcp4-overrides': dhcp4 ? dhcpOverrides(nic) : undefined,
    'dhcp6-overrides': dhcp6 ? dhcpOverrides(nic) : undefined,
    'accept-ra': nic.acceptRa,
    addresses: nonEmpty(addresses),
    routes: nonEmpty(
      convertibleRoutes(nic).map(({ to, via, metric, onLink }) => ({
        to,
        // cloud-init's converters for ifcfg and ifupdown fail on a route with no `via`. These addresses mean "no router".
        via: via ?? (isIpv6(to) ? '::' : '0.0.0.0'),
        metric,
        'on-link': onLink,
        scope: via ? undefined : 'link',
      })),
    ),
    nameservers:
      nameservers.length + search.length > 0
        ? { addresses: nonEmpty(nameservers), search: nonEmpty(search) }
        : undefined,
    mtu: nic.mtu,
  };
}

/** cloud-init's network configuration, version 2. Ports are matched by MAC, never by the order in which they come up. */
export function networkConfigOf(interfaces: CompleteInterface[]): Stanza {
  const sections: Record<string, Record<string, Stanza>> = {};
  for (const nic of interfaces) {
    const { name, mac, bond, vlan } = nic;
    const stanza: Stanza = {
      match: mac && { macaddress: mac },
      'set-name': mac && name,
      interfaces: bond?.members,
      macaddress: bondMacOf(nic, interfaces),
      parameters: bond && {
        mode: bond.mode,
        // Without link monitoring a bond never fails over. cloud-init's schema wants a text.
        'mii-monitor-interval': '100',
        'lacp-rate': bond.lacpRate,
        'transmit-hash-policy': bond.hashPolicy,
      },
      ...vlan,
      ...addressing(nic),
      optional: nic.optional || undefined,
    };
    const section = bond ? 'bonds' : vlan ? 'vlans' : 'ethernets';
    sections[section] = { ...sections[section], [idOf(nic, interfaces)]: stanza };
  }
  return { version: 2, ...sections };
}
