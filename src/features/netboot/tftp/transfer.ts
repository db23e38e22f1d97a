import { createSocket } from 'node:dgram';
import { type Endpoint, isIpv6 } from '../../../contract/schema/addresses.ts';
import { decode, ErrorCode, encode, PLAIN_BLOCK_BYTES } from './packet.ts';

const MAX_SENDS = 7;

interface Transfer {
  /** The server's address at which the request arrived. */
  from: string;
  to: Endpoint;
  content: Buffer;
  /** As the client requested them. */
  options: Map<string, string>;
  maxBlockBytes: number;
  /** For blocks above the plain size: called when the first must be sent again, and when it has arrived. */
  onFirstBlock(isLost: boolean): void;
  signal: AbortSignal;
}

type TransferEnd =
  | { end: 'done' }
  /** The client only wanted the size, as UEFI firmware does before it asks again. */
  | { end: 'sized' }
  | { end: 'broken'; sent: number; why: string };

/** Only options that were requested may be acknowledged (RFC 2347). Others, such as windowsize, are left out. */
export function negotiate(requested: Map<string, string>, size: number, maxBlockBytes = 1468): Map<string, string> {
  const number = (name: string): number => Number(/^\d{1,9}$/.exec(requested.get(name) ?? '')?.[0]);
  const agreed = new Map<string, string>();
  if (number('blksize') >= 8) agreed.set('blksize', String(Math.min(number('blksize'), maxBlockBytes)));
  if (requested.has('tsize')) agreed.set('tsize', String(size));
  if (number('timeout') >= 1 && number('timeout') <= 10) agreed.set('timeout', String(number('timeout')));
  return agreed;
}

/** Sends one file in lockstep, from a port of its own. Never rejects. */
export function transfer(request: Transfer): Promise<TransferEnd> {
  const { from, to, content, options, maxBlockBytes, onFirstBlock, signal } = request;
  const agreed = negotiate(options, content.length, maxBlockBytes);
  const blockSize = Number(agreed.get('blksize') ?? PLAIN_BLOCK_BYTES);
  const isLarge = Math.min(blockSize, content.length) > PLAIN_BLOCK_BYTES;
  const lastBlock = Math.floor(content.length / blockSize) + 1;
  const socket = createSocket(isIpv6(from) ? 'udp6' : 'udp4');
  // Block 0 stands for the acknowledgement of the options.
  let block = agreed.size > 0 ? 0 : 1;
  let sends = 0;
  let timer: NodeJS.Timeout | undefined;
  let ended = false;

  return new Promise((resolve) => {
    const finish = (result: TransferEnd): void => {
      if (ended) return;
      ended = true;
      clearTimeout(timer);
      signal.removeEventListener('abort', stop);
      socket.close();
      resolve(result);
    };
    const fail = (why: string): void => {
      const isLost = isLarge && block === 1 && sends > 1;
      const hint = `; if its path drops blocks of ${blockSize} bytes, its next try will work, with ${PLAIN_BLOCK_BYTES}`;
      finish({ end: 'broken', sent: Math.max(0, block - 1) * blockSize, why: isLost ? why + hint : why });
    };
    const stop = (): void => fail('the server stopped');
    const send = (): void => {
      clearTimeout(timer);
      if (ended) return;
      if (++sends > MAX_SENDS) {
        // A client never repeats its last acknowledgement, so silence here may mean that it has the whole file.
        if (block === lastBlock && block > 1) finish({ end: 'done' });
        else fail('the client went silent');
        return;
      }
      if (isLarge && block === 1 && sends === 2) onFirstBlock(true);
      const data = content.subarray((block - 1) * blockSize, block * blockSize);
      const packet = encode(block === 0 ? { type: 'options', options: agreed } : { type: 'data', block, data });
      socket.send(packet, () => undefined);
      timer = setTimeout(send, Number(agreed.get('timeout')) * 1000 || Math.min(100 * 2 ** sends, 3000));
    };

    signal.addEventListener('abort', stop);
    socket.on('error', ({ code, message }: NodeJS.ErrnoException) => {
      // A router found the block too large. The kernel now knows, and sends the next copy in fragments.
      if (code !== 'EMSGSIZE') fail(code === 'ECONNREFUSED' ? 'the client closed its port' : message);
    });
    socket.on('message', (data) => {
      const packet = decode(data);
      if (packet?.type === 'error') {
        if (block === 0 && (packet.code === ErrorCode.options || agreed.has('tsize'))) finish({ end: 'sized' });
        else fail(`the client gave up with error ${packet.code}`);
      }
      // Answering a repeated acknowledgement would double every later packet (RFC 1123 4.2.3.1). Numbers wrap to 0.
      if (packet?.type !== 'ack' || packet.block !== block % 65_536) return;
      if (isLarge && block === 1) onFirstBlock(false);
      if (block === lastBlock) return finish({ end: 'done' });
      block++;
      sends = 0;
      send();
    });
    if (to.port === 0) return fail('the client has no port');
    // Once connected, the kernel drops what anyone else sends to this port.
    socket.bind({ address: from }, () =>
      socket.connect(to.port, to.host, (error?: Error) => (error ? fail(error.message) : send())),
    );
  });
}
