import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { mkdir, open, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import bencode from 'bencode';
import type { Part, PeerAddress, SwarmReport } from '../../../src/contract/protocol/sharing.ts';
import { cipherPart, PIECE_BYTES, pieceHashes } from '../../../src/imaging/torrent.ts';
import { type Announce, relayAnnounces } from './announces.ts';
import { Aria2 } from './aria2.ts';
import type { PartBuffers } from './buffers.ts';
import { Pace } from './pace.ts';

/** With no new piece for this long, the server is told: it has other peers, or the part itself. */
const STALL_MS = 2500;
/** How many parts may wait in memory for the engine. */
const MAX_UNSTORED = 3;

export interface TorrentSettings {
  parts: Part[];
  buffers: PartBuffers;
  key: Buffer;
  /** This machine's address, as the server sees it. */
  address: string;
  maxFiles: number;
  report(report: SwarmReport): void;
  /** The engine has the whole part. Resolves to whether the bytes are right. */
  onPart(part: number, data: Buffer): Promise<boolean>;
  /** Nothing more can be shared. */
  onFailure(error: Error): void;
}

interface Torrent {
  part: number;
  /** Of its folder and its tracker's URL. It cannot be guessed. */
  name: string;
  id?: string;
  state: 'taking' | 'checking' | 'whole';
  isServed: boolean;
  /** Those that the engine has not been given yet. */
  peers: PeerAddress[];
  left: number;
  movedAt: number;
}

/** The parts that this machine is exchanging with others, each as one torrent and one file. The oldest make room. */
export class Torrents {
  private readonly byPart = new Map<number, Torrent>();
  private readonly directory = mkdtempSync(join(tmpdir(), 'ingot-share-'));
  private readonly stopped = new AbortController();
  /** Files are made and removed one at a time and in order, so that they never take more than their budget. */
  private work: Promise<{ engine: Aria2; tracker: string }>;
  private readonly pace = new Pace();
  private unstored = 0;

  constructor(private readonly settings: TorrentSettings) {
    process.once('exit', this.stop);
    this.work = this.start();
    this.work.catch(this.fail);
  }

  /** It works synchronously, because the agent may be exiting. */
  readonly stop = (): void => {
    process.off('exit', this.stop);
    this.stopped.abort();
    // Once more for what was being written meanwhile.
    void this.work.finally(() => rm(this.directory, { recursive: true, force: true })).catch(() => undefined);
    try {
      rmSync(this.directory, { recursive: true, force: true });
    } catch {
      // A file has appeared meanwhile.
    }
  };

  /** Takes a part from one more peer. */
  take(part: number, peer: PeerAddress, pieces: Buffer): void {
    const torrent = this.byPart.get(part) ?? this.add(part, pieces);
    torrent.peers.push(peer);
    torrent.movedAt = performance.now();
  }

  /** Serves a part that came from the server, unless the server is faster than the engine. Returns whether it will. */
  keep(part: number, data: Buffer): boolean {
    this.drop(part);
    this.pace.notePart();
    if (this.unstored >= MAX_UNSTORED) return false;
    const encrypted = cipherPart(this.settings.key, part, data);
    this.unstored++;
    this.add(part, pieceHashes(encrypted), encrypted);
    this.queue(async () => void this.unstored--);
    return true;
  }

  /** Call this every second. */
  reportStalls(): void {
    const now = performance.now();
    for (const torrent of this.byPart.values()) {
      if (torrent.state !== 'taking' || !torrent.id || now - torrent.movedAt < STALL_MS) continue;
      const { part, id } = torrent;
      torrent.movedAt = now;
      this.queue(async (engine) => {
        const [isRunning, isConnected] = [await engine.isRunning(id), await engine.hasPeer(id).catch(() => false)];
        if (this.byPart.get(part) !== torrent || torrent.state !== 'taking') return;
        if (isRunning) this.settings.report({ type: 'stalled', part, isConnected });
        else this.drop(part);
      });
    }
  }

  private readonly fail = (error: Error): void => {
    if (!this.stopped.signal.aborted) this.settings.onFailure(error);
  };

  private async start(): Promise<{ engine: Aria2; tracker: string }> {
    const { address } = this.settings;
    const { signal } = this.stopped;
    const tracker = await relayAnnounces(address, (name, announce) => this.announced(name, announce), signal);
    const engine = await Aria2.start(this.directory, address, signal, this.fail);
    this.pace.repeat(() => engine.wake(tracker), signal).catch(this.fail);
    return { tracker, engine };
  }

  private queue(step: (engine: Aria2, tracker: string) => Promise<void>): void {
    this.work = this.work.then(async (started) => {
      this.stopped.signal.throwIfAborted();
      await step(started.engine, started.tracker);
      return started;
    });
    this.work.catch(this.fail);
  }

  private pathOf({ name, part }: Torrent): string {
    return join(this.directory, name, `${part}.part`);
  }

  private add(part: number, pieces: Buffer, whole?: Buffer): Torrent {
    const oldest = [...this.byPart.values()].find(({ state }) => state === 'whole');
    if (oldest && this.byPart.size >= this.settings.maxFiles) this.drop(oldest.part);
    const { length } = this.settings.parts[part] as Part;
    const name = randomUUID();
    const state = whole ? 'whole' : 'taking';
    const torrent: Torrent = { part, name, state, isServed: false, peers: [], left: length, movedAt: 0 };
    this.byPart.set(part, torrent);
    this.queue(async (engine, tracker) => {
      const folder = join(this.directory, name);
      await mkdir(folder);
      if (whole) await writeFile(this.pathOf(torrent), whole);
      const info = { name: `${part}.part`, length, 'piece length': PIECE_BYTES, pieces, private: 1 };
      torrent.id = await engine.add(bencode.encode({ announce: tracker + name, info }), folder, whole !== undefined);
      torrent.movedAt = performance.now();
    });
    return torrent;
  }

  private drop(part: number): void {
    const torrent = this.byPart.get(part);
    if (!torrent) return;
    this.byPart.delete(part);
    this.settings.report({ type: 'dropped', part });
    this.queue(async (engine) => {
      await engine.remove(torrent.id as string);
      await rm(join(this.directory, torrent.name), { recursive: true });
    });
  }

  private announced(name: string, { port, left }: Announce): PeerAddress[] {
    const torrent = [...this.byPart.values()].find((each) => each.name === name);
    if (!torrent) return [];
    if (!torrent.isServed) this.settings.report({ type: 'serves', part: torrent.part, port });
    if (left < torrent.left || torrent.peers.length > 0) torrent.movedAt = performance.now();
    Object.assign(torrent, { isServed: true, left });
    if (left === 0 && torrent.state === 'taking') this.check(torrent);
    return torrent.peers.splice(0);
  }

  private check(torrent: Torrent): void {
    const { key, buffers, onPart } = this.settings;
    const { part } = torrent;
    this.pace.notePart();
    torrent.state = 'checking';
    this.queue(async () => {
      const file = await open(this.pathOf(torrent));
      const { buffer, bytesRead } = await file.read({ buffer: buffers.take() }).finally(() => file.close());
      const data = buffer.subarray(0, bytesRead);
      const isRight = await onPart(part, cipherPart(key, part, data, data));
      if (isRight) torrent.state = 'whole';
      else if (this.byPart.get(part) === torrent) this.drop(part);
    });
  }
}
