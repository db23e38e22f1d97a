import type { NetworkInterface } from '../../contract/schema/interfaces.ts';

/** A port whose addresses belong on a tagged VLAN, as the two interfaces that a record needs. */
export function onVlan(port: NetworkInterface, id: number, index: number): NetworkInterface[] {
  const { mac, mtu, name = `nic${index}`, ...addressing } = port;
  return [
    { name, mac, mtu, dhcp: false },
    { name: `${name.length > 10 ? `nic${index}` : name}.${id || 0}`, vlan: { id, link: name }, mtu, ...addressing },
  ];
}
