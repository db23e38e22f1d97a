import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Link } from '../../networks/host.ts';
import { BROADCAST, openUdp } from '../../networks/udp.ts';
import { addressOption, CLIENT_PORT, decode, encode, NO_ADDRESS, Option, SERVER_PORT, Type, typeOf } from './packet.ts';

// dnsmasq pings an address for three seconds before it offers it.
const ROUNDS = 3;
const ROUND_MS = 1500;

/** The addresses of the DHCP servers that offer addresses on a link. It asks for offers, and takes none. */
export async function findDhcpServers({ name, mac = '' }: Link): Promise<string[]> {
  // Bound to the broadcast address, it takes nothing from the host's own DHCP client.
  const socket = await openUdp({ address: BROADCAST, port: CLIENT_PORT, device: name, shared: true });
  const xid = randomInt(2 ** 32);
  const servers = new Set<string>();
  socket.on('message', (data, from) => {
    const packet = decode(data);
    if ('malformed' in packet || packet.xid !== xid || typeOf(packet) !== Type.offer) return;
    if (packet.yiaddr !== NO_ADDRESS) servers.add(addressOption(packet, Option.serverId) ?? from.address);
  });
  // The interface's own MAC, because a switch that snoops on DHCP drops a request for any other.
  const discover = encode({
    reply: false,
    hops: 0,
    xid,
    broadcast: true,
    ciaddr: NO_ADDRESS,
    yiaddr: NO_ADDRESS,
    siaddr: NO_ADDRESS,
    giaddr: NO_ADDRESS,
    mac,
    file: '',
    options: new Map([[Option.messageType, Buffer.of(Type.discover)]]),
  });
  try {
    for (let round = 0; round < ROUNDS; round++) {
      await new Promise<void>((resolve, reject) =>
        socket.send(discover, SERVER_PORT, BROADCAST, (error) => (error ? reject(error) : resolve())),
      );
      await sleep(ROUND_MS);
    }
  } finally {
    socket.close();
  }
  return [...servers];
}
