// How agents and the server's tracker talk while an image is installed. The data between agents is plain BitTorrent.

import { z } from 'zod';
import type { Chunk, ImageIndex } from './image.ts';
import { MiB } from './scalars.ts';

/** Paths on the boot port, over TLS. Each is followed by the digest of an index, and a part's also by `/NUMBER`. */
export const PART_PATH = '/images/parts/';
export const SWARM_PATH = '/images/swarms/';

/** Each side of a swarm's stream sends something at least this often, and drops it after three times as long. */
export const SWARM_HEARTBEAT_MS = 5000;
/** How long a machine that has the whole image goes on serving the others. */
export const LINGER_MS = 10_000;

/** Consecutive chunks that travel together. Each part is one torrent, so that an agent can free its memory part by part. */
export interface Part {
  chunks: Chunk[];
  length: number;
}

const PARTS_PER_IMAGE = 64;
const [MIN_PART_BYTES, MAX_PART_BYTES] = [2 * MiB, 8 * MiB];

/** The part with the disk's head, and nothing else. An agent checks it against its disk before it writes any other. */
export const HEAD_PART = 0;

export function partsOf({ chunks }: ImageIndex): Part[] {
  const total = chunks.reduce((sum, { length }) => sum + length, 0);
  const limit = Math.min(MAX_PART_BYTES, Math.max(MIN_PART_BYTES, total / PARTS_PER_IMAGE));
  const parts: Part[] = [];
  for (const chunk of chunks) {
    const last = parts.at(-1);
    if (last && parts.length > 1 && last.length + chunk.length <= limit) {
      last.chunks.push(chunk);
      last.length += chunk.length;
    } else parts.push({ chunks: [chunk], length: chunk.length });
  }
  return parts;
}

const part = z.int().min(0);

/** The first line from an agent. */
export const swarmJoin = z.object({
  has: z.array(part),
  /** How many parts it can have under way or waiting for its disk. */
  room: z.int().min(1).max(64),
  canShare: z.boolean(),
});
export type SwarmJoin = z.output<typeof swarmJoin>;

/** Each later line from an agent. */
export const swarmReport = z.discriminatedUnion('type', [
  /** It has verified the part. With `keeps`, it will serve it. */
  z.object({ type: z.literal('has'), part, source: z.enum(['server', 'peers']), keeps: z.boolean() }),
  z.object({ type: z.literal('written'), part }),
  /** Its engine accepts peers for the part, whether or not it has all of it. */
  z.object({ type: z.literal('serves'), part, port: z.int().min(1).max(65_535) }),
  /** Its engine no longer serves or takes the part. */
  z.object({ type: z.literal('dropped'), part }),
  z.object({ type: z.literal('stalled'), part, isConnected: z.boolean() }),
  /** Data from the server is arriving. */
  z.object({ type: z.literal('receiving') }),
  z.object({ type: z.literal('alive') }),
]);
export type SwarmReport = z.output<typeof swarmReport>;

export interface PeerAddress {
  ip: string;
  port: number;
}

/** A line from the server. */
export type SwarmOrder =
  /** Other machines want this image too. Parts are encrypted with this key, in base64. */
  | { type: 'key'; key: string }
  /** Take the part from the server. */
  | { type: 'fetch'; part: number }
  /** Take the part from this peer, besides any named before. `pieces` are its torrent's hashes, in base64. */
  | { type: 'share'; part: number; peer: PeerAddress; pieces: string }
  | { type: 'alive' };
