import { closeSync, openSync, readSync, writeSync } from 'node:fs';
import { expect, test } from 'vitest';
import { agentWith, diskFile, MiB } from '../disk/fixtures.ts';

const GiB = 1024 * MiB;
const LABEL = Buffer.from('bluestore block device\n');
const COPIES = [0, 1, 10, 100, 1000].map((count) => count * GiB);

function put(file: string, offset: number, data: Buffer) {
  const fd = openSync(file, 'r+');
  writeSync(fd, data, 0, data.length, offset);
  closeSync(fd);
}

/** Which of the labels at `offsets` a quick wipe leaves. */
async function survivors(file: string, offsets: number[]) {
  for (const offset of offsets) put(file, offset, LABEL);
  await agentWith(file).run('wipe');
  const fd = openSync(file, 'r');
  const found = Buffer.alloc(LABEL.length);
  const left = offsets.filter((offset) => readSync(fd, found, 0, found.length, offset) && found.equals(LABEL));
  closeSync(fd);
  return left;
}

/** Makes a physical volume at `start`, with metadata that wraps around the end of its area. */
function physicalVolume(file: string, start: number, volumes: string) {
  const id = 'a'.repeat(32);
  const text = Buffer.from(`group {\nextent_size = 8192 # 4 MiB\nstatus = ["READ", "WRITE"]\nflags = []
    physical_volumes {\npv0 {\nid = "other"\npe_start = 2048\n}\npv1 {\nid = "aaaaaa-${id.slice(6)}"\npe_start = 6144\n}\n}
    logical_volumes {\n${volumes}\n}\n}\ndescription = "a } in a text"\n`);
  const u64 = (...values: number[]) => Buffer.from(new BigUint64Array(values.map(BigInt)).buffer);
  const areaSize = MiB - 4096;
  put(file, start + 512, Buffer.from('LABELONE'));
  put(file, start + 512 + 20, Buffer.from([32]));
  put(file, start + 512 + 32, Buffer.concat([Buffer.from(id), u64(0, 3 * MiB, 0, 0, 0, 4096, areaSize)]));
  put(file, start + 4096 + 40, u64(areaSize - 100, text.length));
  put(file, start + MiB - 100, text.subarray(0, 100));
  put(file, start + 4096 + 512, text.subarray(100));
}

test("a quick wipe removes Ceph's labels from a whole disk, and nothing between them", async () => {
  expect(await survivors(diskFile(1001 * 1024), [...COPIES, 50 * GiB])).toEqual([50 * GiB]);
});

test('and from each partition', async () => {
  const file = diskFile(24 * 1024, 'label: gpt\nstart=7M, size=11G\nstart=12G, size=11G');
  const labels = [7 * MiB, 12 * GiB].flatMap((start) => COPIES.slice(0, 3).map((copy) => start + copy));
  expect(await survivors(file, labels)).toEqual([]);
});

test('and from logical volumes, in pieces or striped', async () => {
  const file = diskFile(40 * 1024, 'label: gpt\nstart=9M');
  const segment = (number: number, start: number, count: number, rest: string) =>
    `segment${number} {\nstart_extent = ${start}\nextent_count = ${count}\ntype = "striped"\n${rest}\n}\n`;
  physicalVolume(
    file,
    9 * MiB,
    `pieces {\n${segment(1, 0, 500, 'stripes = [\n"pv1", 5000\n]')}${segment(2, 500, 3000, 'stripes = ["pv1", 10]')}}
     striped {\n${segment(1, 0, 600, 'stripe_size = 128\nstripes = [\n"pv1", 7000,\n"pv0", 0\n]')}}
     elsewhere {\n${segment(1, 0, 600, 'stripes = ["pv0", 9000]')}}`,
  );
  const extent = (number: number) => 12 * MiB + number * 4 * MiB;
  const labels = [5000, 5256, 10 + 2560 - 500, 7000, 7128, 9000].map(extent);
  expect(await survivors(file, labels)).toEqual([extent(9000)]);
});

test('LUKS key slots go too, from each piece of a logical volume', async () => {
  const file = diskFile(128, 'label: gpt\nstart=9M');
  const pieces = [10, 20].map(
    (first, index) =>
      `segment${index} {\nstart_extent = ${2 * index}\nextent_count = ${2 + index}\nstripes = ["pv1", ${first}]\n}\n`,
  );
  physicalVolume(file, 9 * MiB, `encrypted {\n${pieces.join('')}}`);
  const extent = (number: number) => 12 * MiB + number * 4 * MiB;
  put(file, extent(10), Buffer.from('LUKS\xba\xbe', 'latin1'));
  const places = [10, 11, 20, 21, 22].map((number) => extent(number) + 3 * MiB);
  expect(await survivors(file, places)).toEqual(places.slice(4));
});
