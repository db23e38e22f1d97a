import { close, closeSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { IngotError } from '../../../contract/schema/errors.ts';
import { AF, type Libc, loadLibc, MSG_DONTWAIT } from './libc.ts';

/** A socket of a kind that Node lacks. It never blocks, so its user must poll it. */
export interface RawSocket {
  /** `to` is a sockaddr. */
  send(packet: Buffer, to: Buffer): void;
  /** The packets that have come since the last call. */
  received(): Buffer[];
  close(): void;
}

/** A sockaddr_ll for a broadcast. */
export function linkBroadcast(index: number, etherType: number): Buffer {
  const bytes = Buffer.alloc(20);
  bytes.writeUInt16LE(AF.PACKET);
  bytes.writeUInt16BE(etherType, 2);
  bytes.writeInt32LE(index, 4);
  bytes[11] = 6;
  return bytes.fill(0xff, 12, 18);
}

/** `prepare` makes the calls that set the socket up, and passes each result to `check`. `place` is for errors. */
export async function openRaw(
  place: string,
  kind: [domain: number, type: number, protocol: number],
  prepare: (libc: Libc, fd: number, check: (result: number) => void) => void,
): Promise<RawSocket> {
  const libc = await loadLibc();
  const check = (result: number): number => {
    if (result >= 0) return result;
    const error = getSystemErrorName(-libc.errno());
    throw new IngotError(
      'unavailable',
      error === 'EPERM' ? 'that takes root or CAP_NET_RAW' : `${place} gave ${error}`,
    );
  };
  const fd = check(libc.socket(...kind));
  try {
    prepare(libc, fd, check);
  } catch (error) {
    closeSync(fd);
    throw error;
  }
  const buffer = Buffer.alloc(1500);
  return {
    send: (packet, to) => void check(libc.sendto(fd, packet, packet.length, MSG_DONTWAIT, to, to.length)),
    received() {
      const packets: Buffer[] = [];
      while (packets.length < 1000) {
        const size = libc.recv(fd, buffer, buffer.length, MSG_DONTWAIT);
        if (size < 0) break;
        packets.push(Buffer.from(buffer.subarray(0, size)));
      }
      return packets;
    },
    // Closing a packet socket waits in the kernel for many milliseconds.
    close: () => close(fd, () => undefined),
  };
}
