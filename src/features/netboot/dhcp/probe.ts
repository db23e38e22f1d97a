import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { IngotError } from '../../../contract/schema/errors.ts';
import type { Link } from '../sockets/host.ts';
import { openLinkSocket } from '../sockets/link-socket.ts';
import { addressOption, CLIENT_PORT, decode, encode, NO_ADDRESS, Option, SERVER_PORT, Type, typeOf } from './packet.ts';

// dnsmasq pings an address for three seconds before it offers it.
const LISTEN_MS = 4500;
const POLL_EVERY_MS = 100;
const RESEND_EVERY_MS = 1500;

/**
 * The first DHCP servers on other hosts that offer an address on a link, except the `expected` ones. No offer is
 * accepted. Throws if the request cannot be sent.
 */
export async function findDhcpServers(link: Link, expected: ReadonlySet<string> = new Set()): Promise<string[]> {
  if (!link.carrier) throw new IngotError('unavailable', link.up ? 'it has no carrier' : 'it is down');
  const xid = randomInt(2 ** 32);
  const discover = encode({
    reply: false,
    hops: 0,
    xid,
    broadcast: true,
    ciaddr: NO_ADDRESS,
    yiaddr: NO_ADDRESS,
    siaddr: NO_ADDRESS,
    giaddr: NO_ADDRESS,
    // The link's own MAC, because a switch with DHCP snooping drops a request for any other.
    mac: link.mac ?? '',
    file: '',
    options: new Map([[Option.messageType, Buffer.of(Type.discover)]]),
  });
  const servers = new Set<string>();
  const socket = await openLinkSocket(link, CLIENT_PORT);
  try {
    for (let waited = 0; waited < LISTEN_MS && servers.size === 0; waited += POLL_EVERY_MS) {
      if (waited % RESEND_EVERY_MS === 0) socket.broadcast(discover, SERVER_PORT);
      await sleep(POLL_EVERY_MS);
      for (const packet of socket.received().map(decode)) {
        if ('malformed' in packet || packet.xid !== xid || typeOf(packet) !== Type.offer) continue;
        const server = addressOption(packet, Option.serverId) ?? packet.siaddr;
        if (packet.yiaddr !== NO_ADDRESS && !expected.has(server)) servers.add(server);
      }
    }
  } finally {
    socket.close();
  }
  return [...servers];
}
