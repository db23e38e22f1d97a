import { createSocket, type Socket } from 'node:dgram';
import { closeSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { isIpv6 } from '../../../contract/schema/addresses.ts';
import { IngotError } from '../../../contract/schema/errors.ts';
import { bytesOf } from '../../../contract/schema/subnets.ts';
import { AF, IPPROTO, intBytes, loadLibc, SO, SOCK_DGRAM_CLOEXEC, SOL_SOCKET } from './libc.ts';

// Enough for the first packets of about ten thousand machines that are powered on together.
const RECEIVE_BUFFER_BYTES = 8 << 20;

const [IP_MTU, IPV6_MTU] = [14, 24];

export const BROADCAST = '255.255.255.255';

export interface UdpBinding {
  address: string;
  port: number;
  /** Receive and send on this interface only. */
  device?: string;
  /** Share the port with a socket that already has it, if that socket allows sharing. */
  shared?: boolean;
}

function failure(errno: number, { address, port, device }: UdpBinding): IngotError {
  const name = getSystemErrorName(-errno);
  const place = `UDP port ${port} on ${device ?? address}`;
  const messages: Record<string, string> = {
    EADDRINUSE: `${place} is in use; see by what with: ss -ulpn sport = :${port}`,
    EACCES: `opening ${place} takes root or CAP_NET_BIND_SERVICE`,
    EPERM: `opening ${place} takes root or CAP_NET_RAW`,
  };
  return new IngotError('unavailable', messages[name] ?? `cannot open ${place}: ${name}`);
}

/** A sockaddr_in or sockaddr_in6. A link-scoped address takes its interface from SO_BINDTODEVICE. */
export function socketAddress({ address, port }: UdpBinding): Buffer {
  const [family, size, at] = isIpv6(address) ? [AF.INET6, 28, 8] : [AF.INET, 16, 4];
  const bytes = Buffer.alloc(size);
  bytes.set(new Uint8Array(Uint16Array.of(family).buffer));
  bytes.writeUInt16BE(port, 2);
  bytes.set(bytesOf(address), at);
  return bytes;
}

/** The MTU of the route to an address, or a smaller one that a router has reported since. Nothing is sent. */
export async function pathMtu(address: string): Promise<number | undefined> {
  const libc = await loadLibc();
  const [family, level, option] = isIpv6(address) ? [AF.INET6, IPPROTO.IPV6, IPV6_MTU] : [AF.INET, IPPROTO.IP, IP_MTU];
  const fd = libc.socket(family, SOCK_DGRAM_CLOEXEC, 0);
  if (fd < 0) return undefined;
  const [peer, mtu] = [socketAddress({ address, port: 9 }), intBytes(0)];
  const isKnown =
    libc.connect(fd, peer, peer.length) === 0 && libc.getsockopt(fd, level, option, mtu, intBytes(4)) === 0;
  closeSync(fd);
  return isKnown ? mtu.readInt32LE() : undefined;
}

/**
 * Node can neither bind a socket to an interface nor tell on which one a broadcast arrived. So the socket is created
 * through libc and then handed to Node, and the kernel keeps each Network to its own interface.
 */
export async function openUdp(binding: UdpBinding): Promise<Socket> {
  const libc = await loadLibc();
  const fd = libc.socket(isIpv6(binding.address) ? AF.INET6 : AF.INET, SOCK_DGRAM_CLOEXEC, 0);
  if (fd < 0) throw failure(libc.errno(), binding);
  const check = (result: number): void => {
    if (result === 0) return;
    const error = failure(libc.errno(), binding);
    closeSync(fd);
    throw error;
  };
  const set = (option: number, value: number | string): number => {
    const bytes = typeof value === 'string' ? Buffer.from(value) : intBytes(value);
    return libc.setsockopt(fd, SOL_SOCKET, option, bytes, bytes.length);
  };
  if (binding.device) check(set(SO.BINDTODEVICE, binding.device));
  check(set(SO.BROADCAST, 1));
  // Without CAP_NET_ADMIN the size is capped at net.core.rmem_max.
  if (set(SO.RCVBUFFORCE, RECEIVE_BUFFER_BYTES) !== 0) check(set(SO.RCVBUF, RECEIVE_BUFFER_BYTES));
  if (binding.shared) check(set(SO.REUSEADDR, 1));
  const address = socketAddress(binding);
  check(libc.bind(fd, address, address.length));
  // Set after the bind, so that the bind fails on a port that is in use, but a later `shared` socket can join.
  check(set(SO.REUSEADDR, 1));
  return new Promise((resolve, reject) => {
    const socket = createSocket(isIpv6(binding.address) ? 'udp6' : 'udp4').once('error', reject);
    socket.bind({ fd }, () => resolve(socket));
  });
}
