import { createHash } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { until } from '../../../src/apps/lab/until.ts';
import { packagePath } from '../../../src/platform/system/package.ts';
import { run } from '../../../worker-agent/os/command.ts';
import { type Host, type Lan, SERVER_ADDRESS } from './lan.ts';
import { deadlineSeconds, meter, type Outcome, type Trial, writeImage } from './trial.ts';

const PIECE_BYTES = 256 * 1024;
const TRACKER_PORT = '6969';
const ARIA2 = [
  ...['aria2c', '--no-conf', '--quiet', '--disable-ipv6', '--file-allocation=none', '--seed-ratio=0'],
  ...['--enable-dht=false', '--enable-dht6=false', '--bt-enable-lpd=false', '--enable-peer-exchange=false'],
  '--bt-tracker-interval=2',
];

/** A private torrent of the file `image`. */
async function torrentOf(file: string) {
  const hashes = [];
  for await (const piece of createReadStream(file, { highWaterMark: PIECE_BYTES }))
    hashes.push(createHash('sha1').update(piece).digest());
  const [pieces, url] = [Buffer.concat(hashes), `http://${SERVER_ADDRESS}:${TRACKER_PORT}/announce`];
  const info = `d6:lengthi${statSync(file).size}e4:name5:image12:piece lengthi${PIECE_BYTES}e6:pieces${pieces.length}:`;
  return Buffer.concat([
    Buffer.from(`d8:announce${url.length}:${url}4:info${info}`),
    pieces,
    Buffer.from('7:privatei1eee'),
  ]);
}

async function download(server: Host, hosts: Host[], directory: string, trial: Trial): Promise<Outcome> {
  const [image, torrent, hook] = ['image', 'torrent', 'hook'].map((name) => `${directory}/${name}`);
  await writeImage(image, trial);
  await writeFile(torrent, await torrentOf(image));
  await writeFile(hook, '#!/bin/sh\n: >"$3.done"\n', { mode: 0o755 });
  const script = packagePath('test/bench/fleet/tracker.mjs');
  const tracker = server.net.start([process.execPath, script, SERVER_ADDRESS, TRACKER_PORT]);
  const started = [tracker];
  const aria2 = (host: Host, ...args: string[]) => started.push(host.net.start([...ARIA2, ...args, '-T', torrent]));
  try {
    await tracker.said(/listening/);
    aria2(server, '--bt-seed-unverified', `--dir=${directory}`);
    await tracker.said(/announced/);
    const [start, read] = [Date.now(), meter(server, trial)];
    for (const host of hosts) aria2(host, `--on-bt-download-complete=${hook}`, `--dir=${directory}/${host.address}`);
    const copies = hosts.map(({ address }) => `${directory}/${address}/image`);
    const ends = [];
    for (const copy of copies) {
      const done = () => statSync(`${copy}.done`, { throwIfNoEntry: false })?.mtimeMs;
      ends.push(await until('aria2', deadlineSeconds(trial), done));
    }
    const figures = read(hosts);
    for (const copy of copies) await run('cmp', [image, copy]);
    return { seconds: (Math.max(...ends) - start) / 1000, ...figures, equalDisks: copies.length };
  } finally {
    for (const { child } of started) child.kill('SIGKILL');
    await Promise.all(started.map(({ exited }) => exited));
  }
}

/** The peer: one torrent, seeded from the server's host. Each machine keeps the whole file, and seeds until all have it. */
export async function plainAria2(lan: Lan, scratch: string, trial: Trial) {
  const directory = await mkdtemp(`${scratch}/aria2-`);
  const use = (hosts: Host[]) => download(lan.server, hosts, directory, trial);
  return lan.withHosts(trial.machines, trial.mbit, use).finally(() => rm(directory, { recursive: true }));
}
