import { MAX_MESSAGE_BYTES } from '../../../src/contract/protocol/wire.ts';

// gRPC puts five bytes before each message: one that says whether it is compressed, and four for its length.
const PREFIX_BYTES = 5;

export function frame(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Finds the messages in a gRPC stream, however its bytes are cut into chunks. */
export class Deframer {
  private chunks: Buffer[] = [];
  private size = 0;
  /** The length of the next message, once its prefix has been read. */
  private length: number | undefined;

  /** Returns the messages that this chunk completes. */
  add(chunk: Buffer): Buffer[] {
    this.chunks.push(chunk);
    this.size += chunk.length;
    const messages: Buffer[] = [];
    while (this.size >= (this.length ?? PREFIX_BYTES)) {
      if (this.length === undefined) this.length = lengthIn(this.take(PREFIX_BYTES));
      else {
        messages.push(this.take(this.length));
        this.length = undefined;
      }
    }
    return messages;
  }

  private take(count: number): Buffer {
    const all = this.chunks.length === 1 ? (this.chunks[0] as Buffer) : Buffer.concat(this.chunks);
    this.size -= count;
    this.chunks = this.size > 0 ? [all.subarray(count)] : [];
    return all.subarray(0, count);
  }
}

function lengthIn(prefix: Buffer): number {
  const length = prefix.readUInt32BE(1);
  if (prefix[0] !== 0) throw new Error('it is compressed');
  if (length > MAX_MESSAGE_BYTES) throw new Error(`it has ${length} bytes, and the limit is ${MAX_MESSAGE_BYTES}`);
  return length;
}
