import type { Link } from './host.ts';
import { AF, SOCK_DGRAM_CLOEXEC } from './libc.ts';
import { linkBroadcast, openRaw } from './raw.ts';

const ETHERTYPE_IP = 0x0800;
const UDP = 17;
const [IP_HEADER, UDP_HEADER] = [20, 8];

/** Sends and receives UDP on a link, as a host that has no address yet. */
export interface LinkSocket {
  broadcast(payload: Buffer, toPort: number): void;
  /** The payloads that have come since the last call. */
  received(): Buffer[];
  close(): void;
}

/** The BPF program for "udp dst port PORT", for packets that start at their IP header. */
function portFilter(port: number): Buffer {
  const program = [
    [0x30, 0, 0, 9], // load the protocol
    [0x15, 0, 4, UDP],
    [0xb1, 0, 0, 0], // x = the IP header's length
    [0x48, 0, 0, 2], // load the destination port
    [0x15, 0, 1, port],
    [0x06, 0, 0, 0xffff], // keep
    [0x06, 0, 0, 0], // drop
  ] as const;
  const words = program.flatMap(([code, ifTrue, ifFalse, value]) => [code | (ifTrue << 16) | (ifFalse << 24), value]);
  return Buffer.from(Uint32Array.from(words).buffer);
}

/** From 0.0.0.0 to 255.255.255.255. UDP's checksum may be left out (RFC 768). */
function ipPacket(payload: Buffer, fromPort: number, toPort: number): Buffer {
  const packet = Buffer.concat([Buffer.alloc(IP_HEADER + UDP_HEADER), payload]);
  const header = [0x4500, packet.length, 0, 0, (64 << 8) | UDP, 0, 0, 0, 0xffff, 0xffff];
  header[5] = 0xffff - (header.reduce((sum, word) => sum + word) % 0xffff);
  for (const [index, word] of [...header, fromPort, toPort, UDP_HEADER + payload.length].entries())
    packet.writeUInt16BE(word, 2 * index);
  return packet;
}

/**
 * A packet socket, because an ordinary one would miss answers: the kernel drops those that are sent to an address
 * which the host lacks, or that fail its firewall or its reverse-path filter.
 */
export async function openLinkSocket({ name, index }: Link, port: number): Promise<LinkSocket> {
  const everyone = linkBroadcast(index, ETHERTYPE_IP);
  const socket = await openRaw(name, [AF.PACKET, SOCK_DGRAM_CLOEXEC, 0], (libc, fd, check) => {
    check(libc.attachFilter(fd, portFilter(port)));
    check(libc.bind(fd, everyone, everyone.length));
  });
  return {
    broadcast: (payload, toPort) => socket.send(ipPacket(payload, port, toPort), everyone),
    received: () => socket.received().map((packet) => packet.subarray(4 * (packet.readUInt8() & 0xf) + UDP_HEADER)),
    close: socket.close,
  };
}
