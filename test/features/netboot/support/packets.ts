import fc from 'fast-check';
import { decode, encode, Option, type Packet } from '../../../../src/features/netboot/dhcp/packet.ts';

type Fields = Partial<Omit<Packet, 'options'>> & { options?: [number, Buffer][] };

export function dhcpRequest(type: number, mac: string, { options = [], ...fields }: Fields = {}) {
  const none = '0.0.0.0';
  return encode({
    ...{ reply: false, hops: 0, xid: 7, broadcast: false, mac, file: '' },
    ...{ ciaddr: none, yiaddr: none, siaddr: none, giaddr: none },
    ...fields,
    options: new Map([[Option.messageType, Buffer.of(type)], ...options]),
  });
}

export const pxeOptions = (architecture: number): [number, Buffer][] => [
  [Option.vendorClass, Buffer.from('PXEClient')],
  [Option.architecture, Buffer.of(0, architecture)],
];

export function dhcpReply({ data }: { data: Buffer }) {
  const packet = decode(data);
  if ('malformed' in packet) throw new Error(packet.malformed);
  return packet;
}

/** Good packets with some bytes changed, and cut short or lengthened. */
export function damaged(packets: Buffer[]) {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 52, 255));
  const changes = fc.array(fc.tuple(fc.noBias(fc.nat(10_000)), byte), { maxLength: 12 });
  const length = fc.option(fc.noBias(fc.integer({ min: 1, max: 1400 })), { freq: 2 });
  return fc.tuple(fc.constantFrom(...packets), changes, length).map(([packet, changes, length]) => {
    const copy = Buffer.alloc(length ?? packet.length, packet);
    for (const [at, value] of changes) copy[at % copy.length] = value;
    return copy;
  });
}

/** The MAC of the nth of many clients. */
export const simulatedMac = (index: number) =>
  `02:00:${index
    .toString(16)
    .padStart(8, '0')
    .replace(/..(?!$)/g, '$&:')}`;
