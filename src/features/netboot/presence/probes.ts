// The ways to ask whether a host has an address. Each needs CAP_NET_RAW and no more.

import { randomBytes } from 'node:crypto';
import { isIpv6, normalizeMac } from '../../../contract/schema/addresses.ts';
import { addressFrom, bytesOf } from '../../../contract/schema/subnets.ts';
import type { Link } from '../sockets/host.ts';
import { AF, IPPROTO, intBytes, SO, SOCK_DGRAM_CLOEXEC, SOCK_RAW_CLOEXEC, SOL_SOCKET } from '../sockets/libc.ts';
import { linkBroadcast, openRaw } from '../sockets/raw.ts';
import { socketAddress } from '../sockets/udp.ts';

export interface Answer {
  address: string;
  /** Not known behind a router. */
  mac?: string;
}

export interface Probe {
  /** How long a host may take to answer. */
  waitMs: number;
  ask(address: string): void;
  /** Those that have come since the last call. They may be about addresses that nobody asked for. */
  answers(): Answer[];
  close(): void;
}

const WAIT_MS = { onLink: 100, routed: 300 };
const ETHERTYPE_ARP = 0x0806;
/** Ethernet, IPv4, their address lengths, and "request". */
const ARP_REQUEST = Buffer.of(0, 1, 8, 0, 6, 4, 0, 1);
const IPV6_MULTICAST_HOPS = 18;
const NEIGHBOUR = { solicitation: 135, advertisement: 136, sourceMac: 1, targetMac: 2 };
const ECHO = { v4: { request: 8, reply: 0 }, v6: { request: 128, reply: 129 } };

const macBytes = ({ mac = '' }: Link): Buffer => Buffer.from(mac.replaceAll(':', ''), 'hex');
const macAt = (packet: Buffer, at: number): string | undefined => normalizeMac(packet.toString('hex', at, at + 6));

/** From 0.0.0.0 (RFC 5227 2.1.1), so it needs no address on the link, and changes no host's ARP cache. */
async function arpProbe(link: Link): Promise<Probe> {
  const everyone = linkBroadcast(link.index, ETHERTYPE_ARP);
  const socket = await openRaw(link.name, [AF.PACKET, SOCK_DGRAM_CLOEXEC, 0], (libc, fd, check) =>
    check(libc.bind(fd, everyone, everyone.length)),
  );
  const start = Buffer.concat([ARP_REQUEST, macBytes(link), Buffer.alloc(10)]);
  return {
    waitMs: WAIT_MS.onLink,
    ask: (address) => socket.send(Buffer.concat([start, bytesOf(address)]), everyone),
    // A host's own request shows its address as well as a reply does.
    answers: () =>
      socket
        .received()
        .filter((packet) => packet.length >= 28 && packet.compare(ARP_REQUEST, 2, 6, 2, 6) === 0)
        .map((packet) => ({ address: addressFrom(packet.subarray(14, 18)), mac: macAt(packet, 8) })),
    close: socket.close,
  };
}

function advertised(packet: Buffer): Answer[] {
  if (packet.length < 24 || packet[0] !== NEIGHBOUR.advertisement) return [];
  let at = 24;
  while (at + 8 <= packet.length && packet[at] !== NEIGHBOUR.targetMac) at += 8 * (packet[at + 1] || 1);
  return [{ address: addressFrom(packet.subarray(8, 24)), mac: macAt(packet, at + 2) }];
}

/** RFC 4861 7.2.2. The kernel fills in the checksum. */
async function neighbourProbe(link: Link): Promise<Probe> {
  const socket = await openRaw(link.name, [AF.INET6, SOCK_RAW_CLOEXEC, IPPROTO.ICMPV6], (libc, fd, check) => {
    const name = Buffer.from(link.name);
    check(libc.setsockopt(fd, SOL_SOCKET, SO.BINDTODEVICE, name, name.length));
    check(libc.setsockopt(fd, IPPROTO.IPV6, IPV6_MULTICAST_HOPS, intBytes(255), 4));
  });
  const header = Buffer.of(NEIGHBOUR.solicitation, 0, 0, 0, 0, 0, 0, 0);
  const sender = Buffer.of(NEIGHBOUR.sourceMac, 1, ...macBytes(link));
  return {
    waitMs: WAIT_MS.onLink,
    ask(address) {
      const target = bytesOf(address);
      const group = addressFrom(bytesOf('ff02::1:ff00:0').fill(target.subarray(13), 13));
      socket.send(Buffer.concat([header, target, sender]), socketAddress({ address: group, port: 0 }));
    },
    answers: () => socket.received().flatMap(advertised),
    close: socket.close,
  };
}

/** No firewall hides a host from this, and the answer has its MAC. */
export function linkProbe(link: Link, ipv6: boolean): Promise<Probe> {
  return ipv6 ? neighbourProbe(link) : arpProbe(link);
}

/** For a subnet behind a router (RFC 2131 2.2). Each request carries its target, which the reply brings back. */
export async function pingProbe(from: string): Promise<Probe> {
  const ipv6 = isIpv6(from);
  const [family, protocol, type] = ipv6 ? [AF.INET6, IPPROTO.ICMPV6, ECHO.v6] : [AF.INET, IPPROTO.ICMP, ECHO.v4];
  const own = socketAddress({ address: from, port: 0 });
  const socket = await openRaw(from, [family, SOCK_RAW_CLOEXEC, protocol], (libc, fd, check) =>
    check(libc.bind(fd, own, own.length)),
  );
  const id = randomBytes(4);
  return {
    waitMs: WAIT_MS.routed,
    ask(address) {
      const packet = Buffer.concat([Buffer.of(type.request, 0, 0, 0), id, bytesOf(address)]);
      let sum = 0;
      for (let at = 0; at < packet.length; at += 2) sum += packet.readUInt16BE(at);
      if (!ipv6) packet.writeUInt16BE(0xffff - (sum % 0xffff || 0xffff), 2);
      socket.send(packet, socketAddress({ address, port: 0 }));
    },
    answers: () =>
      socket
        .received()
        .map((packet) => (ipv6 ? packet : packet.subarray(4 * (packet.readUInt8() & 0xf))))
        .filter(
          (reply) => reply.length === (ipv6 ? 24 : 12) && reply[0] === type.reply && id.equals(reply.subarray(4, 8)),
        )
        .map((reply) => ({ address: addressFrom(reply.subarray(8)) })),
    close: socket.close,
  };
}
