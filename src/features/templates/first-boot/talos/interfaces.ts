// A machine's network as `machine.network.interfaces`. Talos's other places for it, META and its documents since 1.12,
// will not do: META names a port only as Talos does, which no record knows, and older versions refuse the documents.

import { isIpv6 } from '../../../../contract/schema/addresses.ts';
import { unique } from '../../../../contract/schema/collections.ts';
import type { CompleteInterface } from '../../../networks/index.ts';
import { idOf } from '../network/links.ts';

type Device = Record<string, unknown>;

const nonEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

function addressing({ addresses, routes, dhcp4, dhcp6, dhcpMetric, mtu }: CompleteInterface): Device {
  // Talos has no on-link flag. A route to the router itself does the same.
  const routers = unique(routes.flatMap(({ via, onLink }) => (onLink && via ? via : [])));
  const hasOptions = dhcp6 || (dhcp4 && dhcpMetric !== undefined);
  return {
    addresses: nonEmpty(addresses),
    routes: nonEmpty([
      ...routers.map((router) => ({ network: `${router}/${isIpv6(router) ? 128 : 32}` })),
      ...routes.map(({ to, via, metric }) => ({ network: to, gateway: via, metric })),
    ]),
    dhcp: dhcp4 || dhcp6,
    dhcpOptions: hasOptions ? { ipv4: dhcp4, ipv6: dhcp6, routeMetric: dhcpMetric } : undefined,
    mtu,
  };
}

function deviceOf(nic: CompleteInterface, all: CompleteInterface[]): Device {
  const { name, mac, bond } = nic;
  const members = bond?.members.flatMap((member) => all.find((port) => port.name === member)?.mac ?? []);
  return {
    // A VLAN has its port's MAC, but is not physical.
    ...(mac ? { deviceSelector: { hardwareAddr: mac, physical: true } } : { interface: name }),
    bond: bond && {
      // A bond gives its ports its own MAC. Talos knows the permanent one since 1.9.
      deviceSelectors: members?.map((permanentAddr) => ({ permanentAddr })),
      mode: bond.mode,
      miimon: 100,
      lacpRate: bond.lacpRate,
      xmitHashPolicy: bond.hashPolicy,
    },
    ...addressing(nic),
    vlans: nonEmpty(
      all.flatMap((other) =>
        name && other.vlan?.link === name ? { vlanId: other.vlan.id, ...addressing(other) } : [],
      ),
    ),
  };
}

export function devicesOf(all: CompleteInterface[]): Device[] {
  const members = all.flatMap(({ bond }) => bond?.members ?? []);
  return all.filter(({ name = '', vlan }) => !vlan && !members.includes(name)).map((nic) => deviceOf(nic, all));
}

/** A VLAN on another VLAN, which Talos's list has no place for. */
export function stackedVlan(all: CompleteInterface[]): string | undefined {
  return all.find(({ vlan }) => vlan && all.find(({ name }) => name === vlan.link)?.vlan)?.name;
}

/** The settings of the record that Talos has no field for. */
export function lostSettings(all: CompleteInterface[]): string[] {
  return all.flatMap((nic) => {
    const { acceptRa, dhcpIgnores, dhcp4, nameservers } = nic;
    const lost = [
      acceptRa === false && 'acceptRa: false',
      dhcpIgnores?.includes('routes') && 'gateway: none',
      (dhcpIgnores?.includes('nameservers') || (dhcp4 && nameservers.length > 0)) && "nameservers in place of DHCP's",
    ];
    return lost.flatMap((setting) => (setting ? `${setting} (${nic.mac ?? idOf(nic, all)})` : []));
  });
}
