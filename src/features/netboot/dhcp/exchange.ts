import type { Endpoint } from '../../../contract/schema/addresses.ts';
import type { Asker } from '../offer.ts';
import type { Packet } from './packet.ts';
import type { ReplyContent } from './replies.ts';

/** One request whose Network is known. */
export interface Exchange extends Asker {
  request: Packet;
  /** Without `to`, it goes where RFC 2131 says. */
  reply(content: Omit<ReplyContent, 'server'>, to?: Endpoint): void;
}
