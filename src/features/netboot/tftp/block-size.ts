import { LRUCache } from 'lru-cache';
import { isIpv6 } from '../../../contract/schema/addresses.ts';
import type { NetworkSpec } from '../../../contract/schema/network.ts';
import { mtuOf } from '../../networks/index.ts';
import { pathMtu } from '../sockets/udp.ts';
import { PLAIN_BLOCK_BYTES } from './packet.ts';

const ETHERNET_MTU = 1500;
/** What every tunnel carries, because IPv6 needs it (RFC 8200 5). */
const ROUTED_MTU = 1280;
/** IP, UDP and TFTP. */
const HEADER_BYTES = { v4: 32, v6: 52 };

/**
 * Chooses blocks that reach a client whole, since some firmware cannot reassemble fragments. The size is fixed before
 * the first block is sent, so a router's report of a narrow path would come too late, if it came at all.
 */
export class BlockSizes {
  /** The addresses of clients that left a large first block unanswered. */
  private readonly lost = new LRUCache<string, true>({ max: 4096, ttl: 3_600_000 });

  async largestFor(client: string, spec: NetworkSpec): Promise<number> {
    if (this.lost.has(client)) return PLAIN_BLOCK_BYTES;
    const usual = spec.interface ? ETHERNET_MTU : ROUTED_MTU;
    const mtu = Math.min(usual, mtuOf(spec) ?? usual, (await pathMtu(client)) ?? usual);
    return Math.max(PLAIN_BLOCK_BYTES, mtu - HEADER_BYTES[isIpv6(client) ? 'v6' : 'v4']);
  }

  /** A path may drop large packets without a word. The client's next try then gets the smallest usual blocks. */
  noteFirstBlock(client: string, isLost: boolean): void {
    if (isLost) this.lost.set(client, true);
    else this.lost.delete(client);
  }
}
