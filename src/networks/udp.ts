import { createSocket, type Socket } from 'node:dgram';
import { closeSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { IngotError } from '../schema/errors.ts';

// Linux's values, the same on x86 and Arm.
const AF_INET = 2;
const SOCK_DGRAM_CLOEXEC = 0x80002;
const SOL_SOCKET = 1;
const SO = { REUSEADDR: 2, BROADCAST: 6, RCVBUF: 8, BINDTODEVICE: 25, RCVBUFFORCE: 33 };

// Room for the first packets of some ten thousand machines that are powered on together.
const RECEIVE_BUFFER = 8 << 20;

export const BROADCAST = '255.255.255.255';

export interface UdpBinding {
  address: string;
  port: number;
  /** Hear and send on this interface only. */
  device?: string;
  /** Bind even beside a socket that has the port already and allows it. */
  shared?: boolean;
}

interface Libc {
  socket(domain: number, type: number, protocol: number): number;
  setsockopt(fd: number, level: number, option: number, value: Buffer, length: number): number;
  bind(fd: number, address: Buffer, length: number): number;
  errno(): number;
}

let loading: Promise<Libc> | undefined;

async function loadLibc(): Promise<Libc> {
  if (process.platform !== 'linux') throw new IngotError('unavailable', 'DHCP and TFTP are served on Linux only');
  const { default: koffi } = await import('koffi');
  const libc = koffi.load('libc.so.6');
  return {
    socket: libc.func('int socket(int, int, int)'),
    setsockopt: libc.func('int setsockopt(int, int, int, const void *, uint32_t)'),
    bind: libc.func('int bind(int, const void *, uint32_t)'),
    errno: () => koffi.errno(),
  };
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

function socketAddress({ address, port }: UdpBinding): Buffer {
  const bytes = Buffer.alloc(16);
  bytes.set(new Uint8Array(Uint16Array.of(AF_INET).buffer));
  bytes.writeUInt16BE(port, 2);
  bytes.set(address.split('.').map(Number), 4);
  return bytes;
}

/**
 * Node can neither tie a socket to an interface nor tell on which one a broadcast came in. So the socket is made
 * through libc and then handed to Node, and it is the kernel that keeps a Network off the host's other interfaces.
 */
export async function openUdp(binding: UdpBinding): Promise<Socket> {
  loading ??= loadLibc();
  const libc = await loading;
  const fd = libc.socket(AF_INET, SOCK_DGRAM_CLOEXEC, 0);
  if (fd < 0) throw failure(libc.errno(), binding);
  const check = (result: number): void => {
    if (result === 0) return;
    const error = failure(libc.errno(), binding);
    closeSync(fd);
    throw error;
  };
  const set = (option: number, value: number | string): number => {
    const bytes = typeof value === 'string' ? Buffer.from(value) : Buffer.from(Int32Array.of(value).buffer);
    return libc.setsockopt(fd, SOL_SOCKET, option, bytes, bytes.length);
  };
  if (binding.device) check(set(SO.BINDTODEVICE, binding.device));
  check(set(SO.BROADCAST, 1));
  // Without CAP_NET_ADMIN the size is capped at net.core.rmem_max.
  if (set(SO.RCVBUFFORCE, RECEIVE_BUFFER) !== 0) check(set(SO.RCVBUF, RECEIVE_BUFFER));
  if (binding.shared) check(set(SO.REUSEADDR, 1));
  check(libc.bind(fd, socketAddress(binding), 16));
  // Set only now, it lets a later `shared` socket in without having hidden a port that was taken.
  check(set(SO.REUSEADDR, 1));
  return new Promise((resolve, reject) => {
    const socket = createSocket('udp4').once('error', reject);
    socket.bind({ fd }, () => resolve(socket));
  });
}
