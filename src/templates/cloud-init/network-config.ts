import { isIpv6 } from '../../schema/addresses.ts';
import { addressesOf, type NetworkInterface } from '../../schema/interfaces.ts';

type Stanza = Record<string, unknown>;

const nonEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

function addressing(nic: NetworkInterface, dhcp: boolean): Stanza {
  const { gateway, routes = [], nameservers, search, mtu } = nic;
  const all = gateway ? [{ to: 'default', via: gateway }, ...routes] : routes;
  return {
    dhcp4: dhcp,
    // netplan would identify itself by a DUID, and so get another lease than the one that the machine netbooted with.
    'dhcp-identifier': dhcp ? 'mac' : undefined,
    addresses: nonEmpty(addressesOf(nic)),
    // cloud-init before 22.4 does not know `to: default`.
    routes: nonEmpty(
      all.map((route) => (route.to === 'default' ? { ...route, to: isIpv6(route.via) ? '::/0' : '0.0.0.0/0' } : route)),
    ),
    nameservers: nameservers || search ? { addresses: nameservers, search } : undefined,
    mtu,
  };
}

/** cloud-init's network configuration, version 2. Ports are matched by MAC, never by the order in which they come up. */
export function networkConfig(interfaces: NetworkInterface[]): Stanza {
  const bondOf = ({ name = '' }: NetworkInterface): NetworkInterface | undefined =>
    interfaces.find(({ bond }) => bond?.members.includes(name));
  const usesDhcp = (nic: NetworkInterface): boolean => nic.dhcp ?? (addressesOf(nic).length === 0 && !bondOf(nic));
  const primary = interfaces.find((nic) => addressesOf(nic).length > 0) ?? interfaces.find(usesDhcp);
  const sections: Record<string, Record<string, Stanza>> = {};
  for (const [index, nic] of interfaces.entries()) {
    const { name, mac, bond, vlan } = nic;
    const stanza: Stanza = {
      match: mac && { macaddress: mac },
      'set-name': mac && name,
      interfaces: bond?.members,
      // systemd would make a MAC up, which no DHCP server has a reservation for.
      macaddress: bond && usesDhcp(nic) ? interfaces.find((port) => port.name === bond.members[0])?.mac : undefined,
      parameters: bond && {
        mode: bond.mode,
        // Without link monitoring a bond never fails over. cloud-init's schema wants a text.
        'mii-monitor-interval': '100',
        'lacp-rate': bond.lacpRate,
        'transmit-hash-policy': bond.hashPolicy,
      },
      ...vlan,
      ...addressing({ mtu: bondOf(nic)?.mtu, ...nic }, usesDhcp(nic)),
      // A port with no cable or no DHCP server would hold up every boot for two minutes.
      optional: nic !== primary && addressesOf(nic).length === 0 ? true : undefined,
    };
    const section = bond ? 'bonds' : vlan ? 'vlans' : 'ethernets';
    sections[section] = { ...sections[section], [name ?? `ingot-port${index}`]: stanza };
  }
  return { version: 2, ...sections };
}
