import { setMaxListeners } from 'node:events';
import { peerAddress } from '../../../contract/schema/addresses.ts';
import { messageOf } from '../../../contract/schema/errors.ts';
import type { NetbootContext } from '../context.ts';
import type { Datagram } from '../listeners.ts';
import { findLoader } from '../loaders.ts';
import { BlockSizes } from './block-size.ts';
import { decode, ErrorCode, encode, type TftpPacket } from './packet.ts';
import { transfer } from './transfer.ts';

// Each transfer needs a socket. A client whose request is dropped will repeat it.
const MAX_TRANSFERS = { all: 1000, perAddress: 8 };

type Request = Extract<TftpPacket, { path: string }>;

/** Serves the loaders, and nothing else, to clients on a Network. */
export class TftpServer {
  /** By client address: the ports whose request is being served. */
  private readonly active = new Map<string, Set<number>>();
  private count = 0;
  private readonly blockSizes = new BlockSizes();
  private readonly stopping = new AbortController();

  constructor(private readonly context: NetbootContext) {
    setMaxListeners(0, this.stopping.signal);
  }

  /** Never rejects. */
  async receive(datagram: Datagram): Promise<void> {
    const request = decode(datagram.data);
    if (!request || !('path' in request)) return;
    const { address, port } = datagram.from;
    const ports = this.active.get(address) ?? new Set();
    // A request that is repeated while its first answer is on the way must not start a second transfer.
    if (ports.has(port) || ports.size >= MAX_TRANSFERS.perAddress || this.count >= MAX_TRANSFERS.all) return;
    this.active.set(address, ports.add(port));
    this.count++;
    try {
      await this.serve(request, datagram);
    } catch (error) {
      this.context.log.debug({ from: address, error: messageOf(error) }, 'cannot answer a TFTP request');
    } finally {
      this.count--;
      ports.delete(port);
      if (ports.size === 0) this.active.delete(address);
    }
  }

  close(): void {
    this.stopping.abort();
  }

  private async serve({ type, path, mode, options }: Request, datagram: Datagram): Promise<void> {
    const to = { host: datagram.from.address, port: datagram.from.port };
    const from = peerAddress(to.host);
    const network = this.context.networks.containing(from, datagram);
    const malformed =
      type === 'write' ? 'nothing can be written' : mode === 'octet' ? undefined : 'only octet mode is served';
    const loader = await findLoader(this.context, { path, from, server: datagram.address, network }, malformed);
    if (!network) return;
    if (typeof loader === 'string') {
      const code = type === 'write' ? ErrorCode.denied : malformed ? ErrorCode.illegal : ErrorCode.notFound;
      return datagram.reply(encode({ type: 'error', code, message: loader }), to, !network.spec.interface);
    }

    const { content } = loader;
    const maxBlockBytes = await this.blockSizes.largestFor(from, network.spec);
    const onFirstBlock = (isLost: boolean): void => this.blockSizes.noteFirstBlock(from, isLost);
    const { signal } = this.stopping;
    if (signal.aborted) return;
    const result = await transfer({
      from: datagram.address,
      to,
      content,
      options,
      maxBlockBytes,
      onFirstBlock,
      signal,
    });
    if (result.end === 'done') loader.ended();
    if (result.end === 'broken') loader.ended(`after ${result.sent} of ${content.length} bytes, ${result.why}`);
  }
}
