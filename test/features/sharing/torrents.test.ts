import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cipherPart, pieceHashes } from '../../../src/imaging/torrent.ts';
import { PartBuffers } from '../../../worker-agent/src/share/buffers.ts';
import { Torrents } from '../../../worker-agent/src/share/torrents.ts';
import { MiB, scratchFile } from '../../support/image-files.ts';

const KEY = randomBytes(32);
const PARTS = [0, 1, 2, 3].map(() => randomBytes(MiB + 1234));

/** A machine's real engine, on loopback. */
function machine({ key = KEY, address = '127.0.0.1', maxFiles = 4 } = {}) {
  const scratch = scratchFile();
  mkdirSync(scratch);
  vi.stubEnv('TMPDIR', scratch);
  const [reports, got] = [[], []];
  const parts = PARTS.map(({ length }) => ({ chunks: [], length }));
  const torrents = new Torrents({
    ...{ parts, buffers: new PartBuffers(parts), key, address, maxFiles },
    report: (report) => reports.push(report),
    onPart: async (_, data) => got.push(data) > 0,
    onFailure: (error) => reports.push(error),
  });
  vi.unstubAllEnvs();
  const timer = setInterval(() => torrents.reportStalls(), 200);
  onTestFinished(() => {
    clearInterval(timer);
    torrents.stop();
  });
  const serving = (part: number) => reports.find((each) => each.type === 'serves' && each.part === part);
  return {
    torrents,
    reports,
    got,
    files: () =>
      readdirSync(scratch, { recursive: true }).flatMap((path) => (/\.part$/.test(path) ? join(scratch, path) : [])),
    take: (part: number, peer) => torrents.take(part, peer, pieceHashes(cipherPart(key, part, PARTS[part]))),
    async keep(part: number) {
      torrents.keep(part, PARTS[part]);
      await expect.poll(() => serving(part)).toBeDefined();
      return { ip: address, port: serving(part).port };
    },
  };
}

const STALLED = { type: 'stalled', part: 0, isConnected: false };

describe('between two engines', () => {
  test.each(['127.0.0.1', '::1'])('a part arrives whole over %s', async (address) => {
    const [first, second] = [machine({ address }), machine({ address })];
    second.take(0, await first.keep(0));
    await expect.poll(() => second.got.length).toBe(1);
    expect(second.got[0].equals(PARTS[0])).toBe(true);
  });

  test('a bystander sees neither the part nor that it is BitTorrent, and without the key gets nothing', async () => {
    const [first, second, stranger] = [machine(), machine(), machine({ key: randomBytes(32) })];
    const peer = await first.keep(0);
    const seen: Buffer[] = [];
    const tap = createServer((client) => {
      const upstream = connect(peer.port, peer.ip);
      for (const socket of [client, upstream]) socket.on('error', () => {}).on('data', (data) => seen.push(data));
      client.pipe(upstream).pipe(client);
    });
    await once(tap.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void tap.close());
    second.take(0, { ip: '127.0.0.1', port: tap.address().port });
    stranger.take(0, peer);
    await expect.poll(() => second.got.length).toBe(1);
    const [wire, file, sample] = [Buffer.concat(seen), readFileSync(first.files()[0]), PARTS[0].subarray(99, 131)];
    expect(wire.length).toBeGreaterThan(MiB);
    expect([wire.includes(sample), file.includes(sample), wire.includes('BitTorrent')]).toEqual([false, false, false]);
    await expect.poll(() => stranger.reports).toContainEqual(STALLED);
    expect(stranger.got).toEqual([]);
  });

  test('a peer that sends wrong bytes is dropped, and another completes the part', async () => {
    const [liar, honest, taker] = [machine({ address: '127.0.0.2' }), machine({ address: '127.0.0.3' }), machine()];
    const lying = await liar.keep(0);
    writeFileSync(liar.files()[0], randomBytes(PARTS[0].length), { flag: 'r+' });
    taker.take(0, lying);
    await expect.poll(() => taker.files().some((file) => readFileSync(file).some(Boolean))).toBe(true);
    await expect.poll(() => taker.reports).toContainEqual(STALLED);
    expect(taker.got).toEqual([]);
    taker.take(0, await honest.keep(0));
    await expect.poll(() => taker.got.length).toBe(1);
    expect(taker.got[0].equals(PARTS[0])).toBe(true);
  });
});

test('the oldest part makes room for a new one, and the tracker is told', async () => {
  const small = machine({ maxFiles: 2 });
  for (const part of PARTS.keys()) await small.keep(part);
  expect(
    small
      .files()
      .map((path) => path.slice(-6))
      .sort(),
  ).toEqual(['2.part', '3.part']);
  expect(small.reports.filter(({ type }) => type === 'dropped').map(({ part }) => part)).toEqual([0, 1]);
});

test('parts that come faster than the engine takes them are not kept', async () => {
  const { torrents, reports } = machine();
  expect(PARTS.map((data, part) => torrents.keep(part, data))).toEqual([true, true, true, false]);
  await expect.poll(() => reports.filter(({ type }) => type === 'serves').length).toBe(3);
  expect(torrents.keep(3, PARTS[3])).toBe(true);
});
