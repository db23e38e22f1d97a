import type { CompleteInterface } from '../../../networks/index.ts';

/** What a configuration calls the interface. */
export function idOf(nic: CompleteInterface, all: CompleteInterface[]): string {
  return nic.name ?? `ingot-port${all.indexOf(nic)}`;
}

/** The MAC of a bond that carries DHCP. systemd would make one up, which no DHCP server has a reservation for. */
export function bondMacOf(nic: CompleteInterface, all: CompleteInterface[]): string | undefined {
  const carriesDhcp = all.some((each) => (each.dhcp4 || each.dhcp6) && (each === nic || each.vlan?.link === nic.name));
  return nic.bond && carriesDhcp ? all.find((port) => port.name === nic.bond?.members[0])?.mac : undefined;
}

/** Whether DHCP on every port, which is what a system does unasked, is all that the machine needs. */
export function needsOnlyDhcp(interfaces: CompleteInterface[]): boolean {
  return interfaces.every(
    ({ mac, dhcp4, dhcp6, addresses, routes, mtu }) =>
      mac && dhcp4 && !dhcp6 && addresses.length + routes.length === 0 && mtu === undefined,
  );
}
