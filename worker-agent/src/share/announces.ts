import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import bencode from 'bencode';
import type { PeerAddress } from '../../../src/contract/protocol/sharing.ts';

/** What the engine tells a tracker about one torrent (BEP 3). */
export interface Announce {
  port: number;
  /** The bytes that it lacks. */
  left: number;
}

/** A torrent that is incomplete announces every second, which is how it hears of new peers, and the agent of its progress. */
const [LEECH_SECONDS, SEED_SECONDS] = [1, 3600];

/**
 * The engine's tracker: a relay on loopback for the server's, which the engine could not authenticate to. `answer` gives
 * the peers to try. Returns the URL, which a torrent follows with its own name.
 */
export async function relayAnnounces(
  ownAddress: string,
  answer: (name: string, announce: Announce) => PeerAddress[],
  signal: AbortSignal,
): Promise<string> {
  const server = createServer(({ url = '' }, response) => {
    const [name = '', search] = url.slice(1).split('?');
    const query = new URLSearchParams(search);
    const left = Number(query.get('left'));
    const peers = query.get('event') === 'stopped' ? [] : answer(name, { port: Number(query.get('port')), left });
    const interval = left > 0 ? LEECH_SECONDS : SEED_SECONDS;
    response.end(bencode.encode({ interval, 'min interval': interval, peers }));
  });
  // The engine makes every connection from its own address, so this one must be of the same family.
  const [host, inUrl] = isIPv6(ownAddress) ? ['::1', '[::1]'] : ['127.0.0.1', '127.0.0.1'];
  await once(server.listen({ port: 0, host, signal }), 'listening', { signal });
  return `http://${inUrl}:${(server.address() as AddressInfo).port}/`;
}
