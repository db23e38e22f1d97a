import { IngotError } from '../../../contract/schema/errors.ts';

// Linux's values, the same on x86 and Arm.
export const AF = { INET: 2, INET6: 10, PACKET: 17 };
export const SOCK_DGRAM_CLOEXEC = 0x80002;
export const SOCK_RAW_CLOEXEC = 0x80003;
export const SOL_SOCKET = 1;
export const IPPROTO = { IP: 0, ICMP: 1, IPV6: 41, ICMPV6: 58 };
export const SO = { REUSEADDR: 2, BROADCAST: 6, RCVBUF: 8, BINDTODEVICE: 25, ATTACH_FILTER: 26, RCVBUFFORCE: 33 };
export const MSG_DONTWAIT = 0x40;

export const intBytes = (value: number): Buffer => Buffer.from(Int32Array.of(value).buffer);

/** The socket calls that Node does not offer. Each returns -1 on failure. */
export interface Libc {
  socket(domain: number, type: number, protocol: number): number;
  setsockopt(fd: number, level: number, option: number, value: Buffer, length: number): number;
  getsockopt(fd: number, level: number, option: number, value: Buffer, length: Buffer): number;
  /** `program` is classic BPF, eight bytes to an instruction. */
  attachFilter(fd: number, program: Buffer): number;
  bind(fd: number, address: Buffer, length: number): number;
  connect(fd: number, address: Buffer, length: number): number;
  sendto(fd: number, data: Buffer, size: number, flags: number, address: Buffer, length: number): number;
  recv(fd: number, data: Buffer, size: number, flags: number): number;
  errno(): number;
}

let loading: Promise<Libc> | undefined;

async function load(): Promise<Libc> {
  if (process.platform !== 'linux') throw new IngotError('unavailable', 'DHCP and TFTP are served on Linux only');
  const { default: koffi } = await import('koffi');
  const libc = koffi.load('libc.so.6');
  const filter = koffi.struct({ length: 'uint16_t', program: 'const void *' });
  const setFilter = libc.func('setsockopt', 'int', ['int', 'int', 'int', koffi.pointer(filter), 'uint32_t']);
  return {
    socket: libc.func('int socket(int, int, int)'),
    setsockopt: libc.func('int setsockopt(int, int, int, const void *, uint32_t)'),
    getsockopt: libc.func('int getsockopt(int, int, int, void *, void *)'),
    attachFilter: (fd, program) =>
      setFilter(fd, SOL_SOCKET, SO.ATTACH_FILTER, { length: program.length / 8, program }, koffi.sizeof(filter)),
    bind: libc.func('int bind(int, const void *, uint32_t)'),
    connect: libc.func('int connect(int, const void *, uint32_t)'),
    sendto: libc.func('long sendto(int, const void *, size_t, int, const void *, uint32_t)'),
    recv: libc.func('long recv(int, void *, size_t, int)'),
    errno: () => koffi.errno(),
  };
}

export function loadLibc(): Promise<Libc> {
  loading ??= load();
  return loading;
}
