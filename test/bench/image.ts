// npm run bench -- image [speed|memory] [SOURCE...]
import { mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { formatTable } from '../../src/apps/cli/output.ts';
import { formatBytes } from '../../src/contract/protocol/scalars.ts';
import { run as exec, requirePackages } from '../../worker-agent/os/command.ts';
import { AGENT } from '../support/processes.ts';
import { TestServer } from '../support/server.ts';
import { imageFiles } from './image/files.ts';
import { extractData, install, seconds, webServer, withDisk } from './image/rig.ts';

const ROUNDS = 3;
const COPIES = 10;
const MAX_MEMORY = 150e6;
const MiB = 2 ** 20;

const dd = 'dd of="$DISK" bs=4M iflag=fullblock conv=fsync';
const pipeline = (program: string) => [`curl | ${program} -d | dd`, `curl -sf "$URL" | ${program} -d | ${dd}`];
// qemu-img 7.2 hangs over HTTP with its default of eight requests at once. One with a long read-ahead does not.
const overHttp = '--image-opts "driver=qcow2,file.driver=http,file.url=$URL,file.readahead=4M"';
const qemu = ['qemu-img convert', `qemu-img convert -m 1 -n -t writeback -O raw ${overHttp} "$DISK"`];

/** `target` is how many times as fast as its peer Ingot should be. */
const SOURCES = {
  zstd: { file: 'os.zst', peer: pipeline('zstd'), target: 2.5 },
  gzip: { file: 'os.gz', peer: pipeline('gzip'), target: 2.5 },
  xz: { file: 'os.xz', peer: pipeline('xz'), target: 2.5 },
  qcow2: { file: 'os.qcow2', peer: qemu, target: 1 },
  'qcow2-c': { file: 'os.deflated.qcow2', peer: qemu, target: 1 },
  library: { file: 'os.zst', peer: ['dd of the data alone', `${dd} if="$DATA"`], target: 0.5 },
};

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];
const spread = (values: number[]) =>
  `${median(values).toFixed(2)} s (${Math.min(...values).toFixed(2)}-${Math.max(...values).toFixed(2)})`;

async function addToLibrary(server: TestServer, name: string, source: string) {
  const { code, stderr } = await server.cli(['image', 'add', name, source, '--replace']);
  if (code !== 0) throw new Error(stderr);
}

async function speed({ scratch, server, url, rawPath, size }, names: string[]) {
  const DATA = `${scratch}/data`;
  const data = formatBytes(extractData(rawPath, DATA));
  console.log(`A disk of ${formatBytes(size)} with ${data} of data, on ${availableParallelism()} cores`);
  const checked = (original: string, write: (device: string) => Promise<number>) =>
    withDisk(scratch, size, async (device) => {
      const time = await write(device);
      await exec('sh', ['-c', 'cmp -n "$(stat -c %s "$0")" "$0" "$1"', original, device]);
      return time;
    });
  const rows = [['Source', 'Ingot', 'Peer', "Peer's time", 'Times as fast', 'Target', 'Met']];
  for (const name of names) {
    const { file, peer, target } = SOURCES[name];
    const URL = `${url}/${file}`;
    const inLibrary = name === 'library';
    if (inLibrary) console.log(`image add: ${(await seconds(() => addToLibrary(server, 'os', URL))).toFixed(1)} s`);
    const ingot = async (disk: string) =>
      inLibrary
        ? (await install(server, 'os', disk)).time
        : seconds(() =>
            exec(process.execPath, [AGENT, 'run', 'write-image', `--disk=/dev/sda=${disk}`, `--with=image=${URL}`]),
          );
    const other = (DISK: string) =>
      seconds(() =>
        exec('env', [
          `URL=${URL}`,
          `DISK=${DISK}`,
          `DATA=${DATA}`,
          'timeout',
          '60',
          'bash',
          '-o',
          'pipefail',
          '-c',
          peer[1],
        ]),
      );
    const [ours, theirs] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      ours.push(await checked(rawPath, ingot));
      theirs.push(await checked(inLibrary ? DATA : rawPath, other));
    }
    const ratio = median(theirs) / median(ours);
    rows.push([name, spread(ours), peer[0], spread(theirs), ratio.toFixed(2), target, ratio >= target ? 'yes' : 'no']);
  }
  console.log(formatTable(rows));
}

async function memory({ scratch, server, url, directory, rawPath, size }, names: string[]) {
  const large = await webServer(scratch, scratch);
  const peakOf = (image: string, copies: number) => {
    const write = async (device: string) => {
      const { peak } = await install(server, image, device, true);
      // The backup GPT has moved, which changes the first and last MiB.
      for (let copy = 0; copy < copies; copy++) {
        const read = `dd if="$1" iflag=direct bs=1M skip=${(copy * size) / MiB + 1} count=${size / MiB - 2} status=none`;
        await exec('sh', ['-c', `${read} | cmp -i ${MiB}:0 -n ${size - 2 * MiB} "$0" -`, rawPath, device]);
      }
      return peak;
    };
    // Past the page cache, which would otherwise hold the large disk twice.
    return withDisk(scratch, copies * size, write, ['--direct-io=on']);
  };
  const rows = [['Source', 'Peak memory', `${COPIES} times the size`, `Under ${MAX_MEMORY / 1e6} MB`]];
  try {
    for (const name of names) {
      const { file } = SOURCES[name];
      const [from, to] = [`${directory}/${file}`, `${scratch}/large`];
      const flags = name === 'qcow2-c' ? ['-c'] : [];
      if (file.endsWith('qcow2'))
        await exec('qemu-img', ['convert', '-Oqcow2', ...flags, ...Array(COPIES).fill(from), to]);
      else await exec('sh', ['-c', 'cat "$@" >"$0"', to, ...Array(COPIES).fill(from)]);
      const peaks = [];
      for (const [source, copies] of [
        [`${url}/${file}`, 1],
        [`${large.url}/large`, COPIES],
      ] as const) {
        if (name === 'library') await addToLibrary(server, 'os', source);
        peaks.push(await peakOf(name === 'library' ? 'os' : source, copies));
      }
      const met = Math.max(...peaks) < MAX_MEMORY ? 'yes' : 'no';
      rows.push([name, ...peaks.map((peak) => `${Math.round(peak / 1e6)} MB`), met]);
      await rm(to);
    }
  } finally {
    large.stop();
  }
  console.log(formatTable(rows));
}

export async function run(args: string[]) {
  const parts = { speed, memory };
  const known = [...Object.keys(parts), ...Object.keys(SOURCES)];
  if (args.some((word) => !known.includes(word))) throw new Error(`Use any of: ${known.join(', ')}`);
  if (process.getuid() !== 0) throw new Error('This benchmark needs root, for its loop devices');
  const chosen = (all: object) =>
    Object.keys(all).filter((name) => args.includes(name) || !args.some((word) => word in all));
  for (const group of ['test', 'image-bench']) await requirePackages(group);
  const files = await imageFiles();
  // /tmp may be held in RAM.
  const scratch = await mkdtemp('/var/tmp/ingot-bench-');
  const web = await webServer(files.directory, scratch);
  let server: TestServer | undefined;
  try {
    server = await TestServer.start({ databaseUrl: null });
    for (const part of chosen(parts)) await parts[part]({ ...files, scratch, server, url: web.url }, chosen(SOURCES));
  } finally {
    web.stop();
    await server?.stop();
    await rm(scratch, { recursive: true });
  }
}
