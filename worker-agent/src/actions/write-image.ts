import type { InputOf } from '../../../src/contract/protocol/actions/definition.ts';
import { writeImage } from '../../../src/contract/protocol/actions/write-image.ts';
import { displayUrl, isHttpUrl } from '../../../src/contract/protocol/image.ts';
import { formatBytes } from '../../../src/contract/protocol/scalars.ts';
import { expectedChecksum } from '../../../src/imaging/checksum.ts';
import { decodeImage } from '../../../src/imaging/decode.ts';
import { keepHeapSmall } from '../../../src/imaging/garbage.ts';
import { download } from '../../../src/imaging/http/download.ts';
import type { DecodedImage, ImageSink } from '../../../src/imaging/sink.ts';
import { growIntoFreeRoom } from '../disk/grow.ts';
import { moveBackupGpt, rereadPartitionTable } from '../disk/partition-table.ts';
import { MiB, writeZeros } from '../disk/raw.ts';
import { DiskWriter } from '../image/disk-writer.ts';
import { copyFromLibrary } from '../image/library.ts';
import { type ActionContext, type ActionResult, implement } from './action.ts';

type Input = InputOf<typeof writeImage>;

async function copyImage(input: Input, name: string, sink: ImageSink, context: ActionContext): Promise<DecodedImage> {
  const { image, index, ca, proxy } = input;
  const { server, inBootImage } = context.host;
  const { signal } = context;
  const log = context.log.bind(context);
  const reporting = { signal, log, progress: context.progress.bind(context) };
  if (!isHttpUrl(image)) {
    if (server && index) return copyFromLibrary({ name, index, server }, sink, reporting);
    throw new Error(
      `"${image}" is not a URL. Only a workflow can install from the library, and only an image that it names when it is created`,
    );
  }
  const http = { signal, log, ca, proxy, refuseLoopback: inBootImage };
  const expected = await expectedChecksum(input.checksum, image, http);
  return decodeImage({ name, expected, open: (signal) => download(image, { ...http, signal }) }, sink, reporting);
}

/** All that is the same wherever an image comes from. */
export async function writeToDisk(
  name: string,
  input: Pick<Input, 'disk' | 'grow'>,
  copy: (sink: ImageSink) => Promise<DecodedImage>,
  context: ActionContext,
): Promise<ActionResult> {
  const { signal } = context;
  const disk = await context.host.disks.choose(input.disk, context);
  context.log(`Writing ${name} to ${disk.device}`);
  keepHeapSmall();
  const writer = await DiskWriter.open(disk, signal, () => context.willWrite());
  const { size, digest, layout } = await copy(writer)
    .then(async (image) => ({ ...image, layout: await writer.commit(image.size) }))
    .finally(() => writer.close());
  context.log(`Wrote ${formatBytes(size)}, ${digest}`);

  if (layout?.table === 'gpt' && layout.diskSize < disk.size) await moveBackupGpt(disk, signal);
  // The disk's old backup GPT or RAID metadata would outlive an MBR, and firmware or the new system may go by them.
  const tail = Math.min(MiB, disk.size - size);
  if (layout?.table === 'mbr') await writeZeros(disk.path, disk.size - tail, tail);
  await rereadPartitionTable(disk, signal);
  const warnings = layout ? [] : [`${name} has no partition table, so ${disk.device} will probably not boot`];
  if (layout && input.grow) {
    warnings.push(...(await growIntoFreeRoom(disk, context)));
    await rereadPartitionTable(disk, signal);
  }
  return { outputs: { digest }, warnings };
}

export const writeImageAction = implement(writeImage, (input, context) => {
  const name = isHttpUrl(input.image) ? displayUrl(input.image) : input.image;
  return writeToDisk(name, input, (sink) => copyImage(input, name, sink, context), context);
});
