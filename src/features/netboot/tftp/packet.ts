// The TFTP wire format: RFC 1350, with the options of RFC 2347.

export const TFTP_PORT = 69;
/** Unless another size is agreed. */
export const PLAIN_BLOCK_BYTES = 512;

export const ErrorCode = { other: 0, notFound: 1, denied: 2, illegal: 4, unknownTransfer: 5, options: 8 } as const;

export type TftpPacket =
  | { type: 'read' | 'write'; path: string; mode: string; options: Map<string, string> }
  | { type: 'data'; block: number; data: Buffer }
  | { type: 'ack'; block: number }
  | { type: 'error'; code: number; message: string }
  | { type: 'options'; options: Map<string, string> };

const OPCODES = { read: 1, write: 2, data: 3, ack: 4, error: 5, options: 6 };

/** The NUL-terminated strings. Some PXE ROMs leave garbage after the last one. */
function strings(data: Buffer): string[] {
  return data.toString('latin1').split('\0').slice(0, -1);
}

function pairs(fields: string[]): Map<string, string> {
  const options = new Map<string, string>();
  for (let at = 0; at + 1 < fields.length; at += 2)
    options.set((fields[at] as string).toLowerCase(), fields[at + 1] as string);
  return options;
}

/** Never throws. Returns undefined if the data is not TFTP. */
export function decode(data: Buffer): TftpPacket | undefined {
  if (data.length < 4) return undefined;
  const opcode = data.readUInt16BE();
  switch (opcode) {
    case OPCODES.read:
    case OPCODES.write: {
      const [path, mode, ...rest] = strings(data.subarray(2));
      if (!path || !mode) return undefined;
      return { type: opcode === OPCODES.read ? 'read' : 'write', path, mode: mode.toLowerCase(), options: pairs(rest) };
    }
    case OPCODES.data:
      return { type: 'data', block: data.readUInt16BE(2), data: data.subarray(4) };
    case OPCODES.ack:
      return { type: 'ack', block: data.readUInt16BE(2) };
    case OPCODES.error:
      return { type: 'error', code: data.readUInt16BE(2), message: strings(data.subarray(4))[0] ?? '' };
    case OPCODES.options:
      return { type: 'options', options: pairs(strings(data.subarray(2))) };
    default:
      return undefined;
  }
}

export function encode(packet: TftpPacket): Buffer {
  const opcode = Buffer.of(0, OPCODES[packet.type]);
  const word = (value: number): Buffer => Buffer.of(value >> 8, value);
  const text = (...fields: string[]): Buffer => Buffer.from(fields.map((field) => `${field}\0`).join(''), 'latin1');
  switch (packet.type) {
    case 'read':
    case 'write':
      return Buffer.concat([opcode, text(packet.path, packet.mode, ...[...packet.options].flat())]);
    case 'data':
      return Buffer.concat([opcode, word(packet.block), packet.data]);
    case 'ack':
      return Buffer.concat([opcode, word(packet.block)]);
    case 'error':
      return Buffer.concat([opcode, word(packet.code), text(packet.message)]);
    case 'options':
      return Buffer.concat([opcode, text(...[...packet.options].flat())]);
  }
}
