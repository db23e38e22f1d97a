import type { SystemFile } from '../../../../contract/protocol/network-files.ts';
import { isIpv6 } from '../../../../contract/schema/addresses.ts';
import type { CompleteInterface, Route } from '../../../networks/index.ts';
import { formatIni, type Section } from './ini.ts';
import { bondMacOf, idOf } from './links.ts';

// The files of systemd-networkd, as in systemd.network(5) and systemd.netdev(5).

/** The first file that matches a link wins. This comes after the numbers that people choose, and before the systems' own. */
const PREFIX = '/etc/systemd/network/60-ingot-';
/** What netplan and NetworkManager give a lone DHCP port. */
const DHCP_METRIC = 100;

function netdevOf(nic: CompleteInterface, all: CompleteInterface[]): string {
  const { name, bond, vlan, mtu } = nic;
  return formatIni({
    NetDev: { Name: name, Kind: bond ? 'bond' : 'vlan', MACAddress: bondMacOf(nic, all), MTUBytes: mtu },
    Bond: bond && {
      Mode: bond.mode,
      // Without link monitoring a bond never fails over.
      MIIMonitorSec: '100ms',
      LACPTransmitRate: bond.lacpRate,
      TransmitHashPolicy: bond.hashPolicy,
    },
    VLAN: vlan && { Id: vlan.id },
  });
}

function routeSection({ to, via, metric, onLink }: Route): Section {
  const Scope = via || isIpv6(to) ? undefined : 'link';
  return { Destination: to, Gateway: via, GatewayOnLink: onLink, Scope, Metric: metric };
}

function dhcpSections(nic: CompleteInterface): Record<string, Section | undefined> {
  const { dhcp4, dhcp6, dhcpMetric, dhcpIgnores, acceptRa, mtu } = nic;
  const UseDNS = dhcpIgnores?.includes('nameservers') ? false : undefined;
  const ipv4: Section = {
    // The lease that the machine netbooted with.
    ClientIdentifier: 'mac',
    RouteMetric: dhcpMetric ?? DHCP_METRIC,
    UseRoutes: dhcpIgnores?.includes('routes') ? false : undefined,
    UseDNS,
    UseDomains: true,
    UseMTU: mtu === undefined,
  };
  return {
    DHCPv4: dhcp4 ? ipv4 : undefined,
    // DHCPv6 otherwise starts only when a router's advertisement asks for it.
    DHCPv6: dhcp6 ? { UseDNS, WithoutRA: acceptRa === false ? 'solicit' : undefined } : undefined,
    IPv6AcceptRA: { RouteMetric: dhcpMetric, UseDNS },
  };
}

function networkOf(nic: CompleteInterface, all: CompleteInterface[]): string {
  const { name, mac, dhcp4, dhcp6 } = nic;
  const controller = all.find((other) => name && other.bond?.members.includes(name));
  return formatIni({
    // A bond gives its ports its own MAC, and a VLAN has its port's. Only the permanent address tells them apart.
    Match: mac ? { PermanentMACAddress: mac } : { Name: name },
    Link: { MTUBytes: nic.mtu, RequiredForOnline: nic.optional ? false : undefined },
    Network: {
      Bond: controller?.name,
      VLAN: all.flatMap((other) => (name && other.vlan?.link === name ? idOf(other, all) : [])),
      DHCP: dhcp4 && dhcp6 ? 'yes' : dhcp4 ? 'ipv4' : dhcp6 ? 'ipv6' : undefined,
      LinkLocalAddressing: controller ? 'no' : 'ipv6',
      IPv6AcceptRA: controller ? false : nic.acceptRa,
      Address: nic.addresses,
      DNS: nic.nameservers,
      Domains: nic.search.join(' ') || undefined,
      ConfigureWithoutCarrier: mac ? undefined : true,
    },
    Route: nic.routes.map(routeSection),
    ...dhcpSections(nic),
  });
}

/** These files find a port by its MAC, whatever its name. `portNamingFiles` gives it the name from its record. */
export function networkdFilesOf(interfaces: CompleteInterface[]): SystemFile[] {
  return interfaces.flatMap((nic) => {
    const file = (ending: string, content: string): SystemFile => ({
      path: `${PREFIX}${idOf(nic, interfaces)}.${ending}`,
      content,
      // systemd-networkd does not run as root.
      mode: 0o644,
    });
    const network = file('network', networkOf(nic, interfaces));
    return nic.mac ? [network] : [file('netdev', netdevOf(nic, interfaces)), network];
  });
}
